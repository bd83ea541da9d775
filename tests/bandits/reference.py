"""Slow, obvious versions of the loop and of every policy, and small logs to try them on.

A reference policy scores all arms from the whole history: arms `a`, rewards `r`, contexts `x`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from toolkit.bandits.candidates import CandidateSets
from toolkit.bandits.engine.memory import Events, LogArrays
from toolkit.bandits.engine.policy_runner import PolicyRunner, Stream
from toolkit.bandits.policies import Problem


@dataclass
class Observations:
    problem: Problem
    a: np.ndarray
    r: np.ndarray
    x: np.ndarray

    def sum_by_arm(self, discount=1.0):
        weight = discount ** np.arange(len(self.a))[::-1]
        return [np.bincount(self.a, weight * each, self.problem.arms) for each in (1, self.r)]


def compute_means(observations):
    n, total = observations.sum_by_arm()
    return total / np.maximum(n, 1)


def score_random(policy, observations, x, rng):
    return np.zeros(observations.problem.arms)


def score_fixed(policy, observations, x, rng):
    return (
        np.isin(
            observations.problem.ids,
            policy.arms or observations.problem.ids[: observations.problem.slate_size],
        )
        * 1
    )


def score_epsilon_greedy(policy, observations, x, rng):
    return compute_means(observations) * (rng.random() >= policy.epsilon)


def compute_bounds(n, total, width):
    return np.array([t / m + width(m) if m else np.inf for m, t in zip(n, total, strict=True)])


def score_ucb1(policy, observations, x, rng):
    return compute_bounds(
        *observations.sum_by_arm(), lambda n: np.sqrt(2 * np.log(len(observations.a)) / n)
    )


def score_discounted_ucb(policy, observations, x, rng):
    n, total = observations.sum_by_arm(policy.discount)
    return compute_bounds(n, total, lambda own: policy.c * np.sqrt(np.log(n.sum()) / own))


def score_bayes_ucb(policy, observations, x, rng):
    n, successes = observations.sum_by_arm()
    a, b = 1 + successes, 1 + n - successes
    return a / (a + b) + policy.c * np.sqrt(a * b / ((a + b) ** 2 * (a + b + 1)))


def score_kl_ucb(policy, observations, x, rng):
    n, p = observations.sum_by_arm()[0], compute_means(observations)
    low, high = p, np.ones(len(p))
    for _ in range(40):
        q = (low + high) / 2
        inside = rel_entr(p, q) + rel_entr(1 - p, 1 - q) <= np.log(max(n.sum(), 1)) / n.clip(1)
        low, high = np.where(inside, q, low), np.where(inside, high, q)
    return np.where(n > 0, low, np.inf)


def score_thompson(policy, observations, x, rng):
    n, successes = observations.sum_by_arm(getattr(policy, "discount", 1.0))
    return rng.beta(1 + successes, 1 + n - successes)


score_discounted_thompson = score_thompson


def score_gaussian_thompson(policy, observations, x, rng):
    n, total = observations.sum_by_arm()
    center = observations.r.mean() if len(observations.r) else 0
    spread = observations.r.std(ddof=1) if len(set(observations.r)) > 1 else 1
    return rng.normal((total + center) / (n + 1), spread / np.sqrt(n + 1))


def score_softmax(policy, observations, x, rng):
    return compute_means(observations) / policy.temperature + rng.gumbel(
        size=observations.problem.arms
    )


def compute_exp3_probabilities(weights, gamma, size):
    """Exp3.M: cap the weights so that the largest probability is 1, by bisection."""

    def compute_probabilities(cap):
        capped = np.minimum(weights, cap)
        return size * ((1 - gamma) * capped / capped.sum() + gamma / len(weights))

    low, high = weights.min(), weights.max()
    if compute_probabilities(high).max() <= 1:
        return compute_probabilities(high)
    for _ in range(80):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if compute_probabilities(middle).max() > 1 else (middle, high)
    return compute_probabilities(low)


def predict_ridge(design, rewards, x, penalty):
    """Means and standard deviations at the rows of x."""
    inverse = np.linalg.inv(penalty * np.eye(design.shape[1]) + design.T @ design)
    return x @ inverse @ design.T @ rewards, np.sqrt(((x @ inverse) * x).sum(axis=-1))


def predict_per_arm(policy, observations, x):
    design, x = np.c_[np.ones(len(observations.x)), observations.x], np.r_[1, x]
    rows = [observations.a == arm for arm in range(observations.problem.arms)]
    return np.array(
        [predict_ridge(design[own], observations.r[own], x, policy.ridge) for own in rows]
    ).T


def score_lin_ucb(policy, observations, x, rng):
    mean, deviation = predict_per_arm(policy, observations, x)
    return mean + policy.alpha * deviation


def score_lin_thompson(policy, observations, x, rng):
    mean, deviation = predict_per_arm(policy, observations, x)
    return rng.normal(mean, policy.alpha * deviation)


def score_hybrid_lin_ucb(policy, observations, x, rng):
    """One ridge regression, on an indicator of the arm and on every pair of features."""
    arms = observations.problem.arms

    def build_design(a, contexts):
        own, event = (
            np.c_[np.ones(arms), observations.problem.arm_features],
            np.insert(contexts, 0, 1, 1),
        )
        pairs = np.einsum("nf,nd->nfd", own[a], event)
        return np.c_[np.eye(arms)[a], pairs.reshape(len(a), own.shape[1] * event.shape[1])]

    now = build_design(np.arange(arms), np.tile(x, (arms, 1)))
    mean, deviation = predict_ridge(
        build_design(observations.a, observations.x), observations.r, now, policy.ridge
    )
    return mean + policy.alpha * deviation


def compute_scores(policy, observations, x, rng=None):
    return globals()[f"score_{policy.kind}"](
        policy, observations, x, rng or np.random.default_rng(0)
    )


def select_top(values, size, rng):
    order = rng.permutation(len(values))
    return order[np.argsort(-values[order], kind="stable")[:size]]


def replay_frame(frame, policy, problem, batch_size, rng):
    """The loop in pandas, for a context-free policy: the history of matched events."""
    frame = frame.assign(scoring_round=np.arange(len(frame)) // batch_size)
    history = frame.iloc[:0]
    for _, batch in frame.groupby("scoring_round"):
        observations = Observations(
            problem, history["arm"].to_numpy(), history["reward"].to_numpy(), None
        )
        slate = select_top(compute_scores(policy, observations, None, rng), problem.slate_size, rng)
        history = pd.concat([history, batch[batch["arm"].isin(slate)]])
    return history


def make_problem(arms, slate_size, features=2, has_candidates=False):
    ids = [f"a{arm}" for arm in range(arms)]
    arm_features = np.random.default_rng(0).integers(3, size=(arms, 2)) / 2
    return Problem(ids, slate_size, features, arm_features, has_candidates=has_candidates)


def make_stream(
    arm, reward, context=None, is_exchangeable=False, is_candidate=None, is_stable=True
):
    """The events in order. `is_candidate` is an (N, K) mask of the arms on offer."""
    events = Events(np.asarray(arm, np.int32), np.arange(len(arm), dtype=np.int32))
    context = np.zeros((len(arm), 2)) if context is None else context
    log = LogArrays(np.asarray(reward, float), context.astype(np.float32))
    if is_candidate is not None:
        masks, set_index = np.unique(is_candidate, axis=0, return_inverse=True)
        sets = CandidateSets.from_mask(set_index, masks)
        log = log._replace(set_index=sets.set_index, set_offsets=sets.offsets, set_arms=sets.arms)
    return Stream([events], log, is_exchangeable, is_stable)


def find_matched_rows(policy, problem, stream, batch_size=1, delay=0, seed=0):
    runner, rng = (
        PolicyRunner("tested", policy, problem, batch_size, delay),
        np.random.default_rng(seed),
    )
    return runner.run_replicate(stream, len(stream.log.reward), rng).matches["row"]


def make_frame(**arms):
    """make_frame(A=(900, 0.5)) has 900 rows of arm A, the first half of them rewarded."""
    rows = [(arm, float(i < n * rate)) for arm, (n, rate) in arms.items() for i in range(n)]
    return pd.DataFrame(rows, columns=["arm", "reward"])


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
