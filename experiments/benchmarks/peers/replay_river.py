# /// script
# requires-python = ">=3.11"
# dependencies = ["river"]
# ///
"""river's policies. It has no slates, so it is timed on one pull, and the other slots are free."""

import numpy as np
from replay_loop import Peer, print_rates
from river import bandit, proba

POLICIES = {
    "random": bandit.RandomPolicy(seed=0),
    "epsilon_greedy": bandit.EpsilonGreedy(0.1, seed=0),
    "ucb1": bandit.UCB(1, seed=0),
    "bayes_ucb": bandit.BayesUCB(seed=0),
    "thompson": bandit.ThompsonSampling(proba.Beta(), seed=0),
    "exp3": bandit.Exp3(0.1, seed=0),
    "lin_ucb": bandit.LinUCBDisjoint(seed=0),
}


def create_peer(kind: str, arm_count: int, feature_count: int) -> Peer | None:
    if kind not in POLICIES:
        return None
    model, ids = POLICIES[kind], list(range(arm_count))
    if feature_count == 1:
        return Peer(
            lambda _: [[model.pull(ids)]],
            lambda arm, reward, _: model.update(arm, reward),
            lambda arms: [model.pull(arms.tolist())],
        )

    def to_dict(x: np.ndarray) -> dict:
        return dict(enumerate(x.tolist()))

    return Peer(
        lambda batch: [[model.pull(ids, to_dict(x))] for x in batch],
        lambda arm, reward, x: model.update(arm, to_dict(x), reward),
    )


if __name__ == "__main__":
    print_rates(create_peer)
