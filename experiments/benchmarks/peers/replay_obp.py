# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["obp==0.5.7", "matplotlib<3.9", "numpy<2"]
# ///
"""obp's policies. A context-free one is asked once a batch, less often than by obp's simulator."""

from obp.policy import BernoulliTS, EpsilonGreedy, LinTS, LinUCB, Random
from replay_loop import SLATE_SIZE, Peer, print_rates


def create_peer(kind: str, arm_count: int, feature_count: int) -> Peer | None:
    common = {"n_actions": arm_count, "len_list": SLATE_SIZE, "random_state": 0}
    policies = {
        "random": lambda: Random(**common),
        "epsilon_greedy": lambda: EpsilonGreedy(epsilon=0.1, **common),
        "thompson": lambda: BernoulliTS(**common),
        "lin_ucb": lambda: LinUCB(dim=feature_count, epsilon=0.5, **common),
        "lin_thompson": lambda: LinTS(dim=feature_count, **common),
    }
    if kind not in policies:
        return None
    policy = policies[kind]()
    if feature_count == 1:
        return Peer(
            lambda _: [policy.select_action().tolist()],
            lambda arm, reward, _: policy.update_params(arm, reward),
        )
    return Peer(
        lambda batch: [policy.select_action(x[None]).tolist() for x in batch],
        lambda arm, reward, x: policy.update_params(arm, reward, x[None]),
    )


if __name__ == "__main__":
    print_rates(create_peer)
