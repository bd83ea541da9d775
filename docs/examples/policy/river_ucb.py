from river import bandit

from toolkit.bandits.policies import PythonPolicy


class RiverUCB(PythonPolicy):
    """river's UCB, asked for one arm after another."""

    delta: float = 1.0

    def reset(self, problem, rng):
        self.problem = problem
        self.model = bandit.UCB(delta=self.delta, seed=int(rng.integers(2**32)))

    def pick(self, context):
        arms, slate = list(range(self.problem.arms)), []
        for _ in range(self.problem.slate_size):
            slate.append(self.model.pull(arms))
            arms.remove(slate[-1])
        return slate

    def learn(self, arm, reward, context):
        self.model.update(arm, reward)
