import numpy as np

from toolkit.bandits.policies import Policy


class Optimist(Policy):
    """The mean reward, plus a bonus that shrinks as an arm is played."""

    bonus: float = 0.5  # a setting, which the YAML or the command line can change
    indexed = True  # optional, and much faster: see "Traits"

    def start(self, problem):
        return np.zeros((problem.arms, 2)), [self.bonus]  # state.arms, state.shared

    @staticmethod
    def score(state, arm):
        count, total = state.arms[arm, 0] + 1, state.arms[arm, 1]
        return total / count + state.shared[0] / np.sqrt(count)

    @staticmethod
    def update(state, arm, reward):
        state.arms[arm, 0] += 1
        state.arms[arm, 1] += reward
