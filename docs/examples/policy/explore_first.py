import numpy as np

from toolkit.bandits.policies import PythonPolicy, top


class ExploreFirst(PythonPolicy):
    """Random slates for the first responses, then the best means."""

    responses: int = 500

    def reset(self, problem, rng):
        self.size, self.rng = problem.slate_size, rng
        self.counts, self.totals = np.zeros((2, problem.arms))

    def pick(self, context):
        if self.counts.sum() < self.responses:
            return self.rng.choice(len(self.counts), self.size, replace=False)
        return top(self.totals / np.maximum(self.counts, 1), self.size, self.rng)

    def learn(self, arm, reward, context):
        self.counts[arm] += 1
        self.totals[arm] += reward
