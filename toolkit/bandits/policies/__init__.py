"""The built-in policies, and the base classes of users' own."""

from toolkit.bandits.policies.base import Policy, Problem
from toolkit.bandits.policies.baselines import Fixed, Random
from toolkit.bandits.policies.epsilon_greedy import EpsilonGreedy
from toolkit.bandits.policies.exp3 import Exp3
from toolkit.bandits.policies.hybrid import HybridLinUCB
from toolkit.bandits.policies.linear import LinThompson, LinUCB
from toolkit.bandits.policies.python import PythonPolicy, top
from toolkit.bandits.policies.softmax import Softmax
from toolkit.bandits.policies.state import ChoiceState, State
from toolkit.bandits.policies.thompson import Thompson
from toolkit.bandits.policies.thompson_variants import DiscountedThompson, GaussianThompson
from toolkit.bandits.policies.ucb import KLUCB, UCB1, BayesUCB, DiscountedUCB

__all__ = [
    "KLUCB",
    "UCB1",
    "BayesUCB",
    "ChoiceState",
    "DiscountedThompson",
    "DiscountedUCB",
    "EpsilonGreedy",
    "Exp3",
    "Fixed",
    "GaussianThompson",
    "HybridLinUCB",
    "LinThompson",
    "LinUCB",
    "Policy",
    "Problem",
    "PythonPolicy",
    "Random",
    "Softmax",
    "State",
    "Thompson",
    "top",
]

# Each exported class that has a `kind`, by that kind.
BUILT_IN: dict[str, type[Policy]] = {
    exported.model_fields["kind"].default: exported
    for exported in map(globals().__getitem__, __all__)
    if "kind" in getattr(exported, "model_fields", ())
}
