# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy"]
# ///
"""Policies as tight NumPy: all scores in a few array operations a batch."""

import numpy as np
from replay_loop import SLATE_SIZE, Peer, print_rates, select_top

rng = np.random.default_rng(0)


def create_context_free_peer(kind: str, arm_count: int) -> Peer:
    """Each function selects among arms with these counts and totals, and returns their indices."""
    counts, totals = np.zeros((2, arm_count))
    weights, probabilities = np.ones((2, arm_count))

    def select_with_tiebreak(scores: np.ndarray) -> list:
        return select_top(scores + 1e-9 * rng.random(len(scores)))

    def select_random(count: np.ndarray, total: np.ndarray) -> list:
        return rng.choice(len(count), SLATE_SIZE, replace=False).tolist()

    def select_epsilon_greedy(count: np.ndarray, total: np.ndarray) -> list:
        if rng.random() < 0.1:
            return select_random(count, total)
        return select_with_tiebreak(total / np.maximum(count, 1))

    def select_ucb1(count: np.ndarray, total: np.ndarray) -> list:
        count = np.maximum(count, 1e-6)
        return select_with_tiebreak(total / count + np.sqrt(2 * np.log(counts.sum() + 2) / count))

    def select_bayes_ucb(count: np.ndarray, total: np.ndarray) -> list:
        mean = (total + 1) / (count + 2)
        return select_with_tiebreak(mean + 2 * np.sqrt(mean * (1 - mean) / (count + 3)))

    def select_thompson(count: np.ndarray, total: np.ndarray) -> list:
        return select_top(rng.beta(1 + total, 1 + count - total))

    def select_softmax(count: np.ndarray, total: np.ndarray) -> list:
        noise = rng.standard_exponential(len(count))
        return select_top(np.exp(10 * total / np.maximum(count, 1)) / noise)

    def select_exp3(count: np.ndarray, total: np.ndarray) -> list:
        probabilities[:] = SLATE_SIZE * (0.9 / weights.sum() * weights + 0.1 / arm_count)
        return probabilities.cumsum().searchsorted(rng.random() + np.arange(SLATE_SIZE)).tolist()

    def update(arm: int, reward: int, _: np.ndarray) -> None:
        counts[arm] += 1
        totals[arm] += reward
        if kind == "exp3":
            weights[arm] *= np.exp(SLATE_SIZE * 0.1 * reward / (arm_count * probabilities[arm]))

    def select_among(arms: np.ndarray) -> list:
        return arms[select(counts[arms], totals[arms])].tolist()

    select = locals()[f"select_{kind}"]
    return Peer(
        lambda _: [select(counts, totals)], update, None if kind == "exp3" else select_among
    )


def create_linear_peer(kind: str, arm_count: int, feature_count: int) -> Peer:
    """One matrix product gives every arm's variance at every event of the batch."""
    inverse, weights = (
        np.tile(np.eye(feature_count), (arm_count, 1, 1)),
        np.zeros((arm_count, feature_count)),
    )

    def select_slates(x: np.ndarray) -> list:
        pairs = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        deviation = np.sqrt(pairs @ inverse.reshape(arm_count, -1).T)
        bonus = 0.5 if kind == "lin_ucb" else 0.25 * rng.standard_normal(deviation.shape)
        return select_top(x @ weights.T + bonus * deviation + 1e-9 * rng.random(arm_count))

    def update(arm: int, reward: int, x: np.ndarray) -> None:
        gain = inverse[arm] @ x
        share = gain / (1 + gain @ x)
        weights[arm] += share * (reward - weights[arm] @ x)
        inverse[arm] -= np.outer(share, gain)

    return Peer(select_slates, update)


def create_peer(kind: str, arm_count: int, feature_count: int) -> Peer:
    return (
        create_linear_peer(kind, arm_count, feature_count)
        if feature_count > 1
        else create_context_free_peer(kind, arm_count)
    )


if __name__ == "__main__":
    print_rates(create_peer)
