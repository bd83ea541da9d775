# /// script
# requires-python = ">=3.11"
# dependencies = ["mabwiser"]
# ///
"""mabwiser's policies. A slate is the top of its expectations, asked for once a batch."""

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from replay_loop import Peer, print_rates, select_top

POLICIES = {
    "random": LearningPolicy.Random(),
    "epsilon_greedy": LearningPolicy.EpsilonGreedy(0.1),
    "ucb1": LearningPolicy.UCB1(1),
    "thompson": LearningPolicy.ThompsonSampling(),
    "softmax": LearningPolicy.Softmax(0.1),
    "lin_ucb": LearningPolicy.LinUCB(0.5),
    "lin_thompson": LearningPolicy.LinTS(0.25),
}


def create_peer(kind: str, arm_count: int, feature_count: int) -> Peer | None:
    if kind not in POLICIES:
        return None
    model, contextual = MAB(list(range(arm_count)), POLICIES[kind]), feature_count > 1
    model.fit([0], [0], np.ones((1, feature_count)) if contextual else None)

    def select_slates(x: np.ndarray) -> list:
        scores = model.predict_expectations(x) if contextual else [model.predict_expectations()]
        return [select_top(np.fromiter(each.values(), float)) for each in scores]

    def update(arm: int, reward: int, x: np.ndarray) -> None:
        model.partial_fit([arm], [reward], x[None] if contextual else None)

    return Peer(select_slates, update)


if __name__ == "__main__":
    print_rates(create_peer)
