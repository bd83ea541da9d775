"""Replay from a queue of rewards for each arm."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from toolkit.bandits.engine.memory import Events
from toolkit.bandits.engine.policy_runner import PolicyRunner, Stream
from toolkit.bandits.replay.evaluators.resampling import ResamplingEvaluator
from toolkit.bandits.replay.horizons import SAFETY_MARGIN, subtract_margin
from toolkit.bandits.replay.replicates import run_replicates
from toolkit.common.errors import UserError

PILOT_COUNT = 20
PILOT_SEED = 1  # separates the pilots' random numbers from those of the scored replicates


class QueueEvaluator(ResamplingEvaluator):
    """A match takes the next unused reward of its arm (Mandel et al. 2015)."""

    name = "queue"

    def validate_inputs(self) -> None:
        super().validate_inputs()
        if self.is_personalized and not self.log.context_free:
            raise UserError(
                "`evaluator=queue` requires a logger that ignored user and time, but an arm's "
                f"propensity varies in {self.log.name}. Set `evaluator=replay`."
            )

    @property
    def horizon_limits(self) -> np.ndarray:
        return self.event_counts

    @property
    def safe_horizon(self) -> int:
        """Every queue in the slate must last, and each supplies one match in `slate_size`."""
        return self.config.slate_size * subtract_margin(self.event_counts.min())

    def find_automatic_horizon(self, runners: list[PolicyRunner], maximum: int) -> int:
        """Stay well below the lengths at which pilot runs exhaust a queue.

        The pilots are extended only until all those of one policy end, because a policy that
        explores can run far longer.
        """
        limit, seed = self.safe_horizon, (self.config.seed, PILOT_SEED)
        if limit >= maximum:
            return limit
        while True:
            limit *= 4
            pilots = run_replicates(
                runners,
                self.create_stream,
                lambda _, history, __: len(history.matches),
                *(limit, PILOT_COUNT, seed, self.threads),
            )
            lengths = np.array(list(pilots.values()))
            if (lengths < limit).all(axis=1).any() or limit > maximum:
                break
        logs = np.log(lengths)
        bounds = np.exp(logs.mean(axis=1) - (SAFETY_MARGIN + 1) * logs.std(axis=1, ddof=1))
        return max(self.safe_horizon, int(min(bounds.min(), 0.8 * lengths.min())))

    @cached_property
    def _rows_by_arm(self) -> np.ndarray:
        return np.argsort(self.arm, kind="stable").astype(np.int32)

    def create_stream(self, replicate: int, rng: np.random.Generator) -> Stream:
        rows, ends = self._rows_by_arm.copy(), np.cumsum(self.event_counts)
        for queue in np.split(rows, ends[:-1]):
            rng.shuffle(queue)

        def generate_chunks(arms: Iterator[np.ndarray], _: np.random.Generator) -> Iterator[Events]:
            queues = np.column_stack([ends - self.event_counts, ends])
            return (Events(arm, rows, queues) for arm in arms)

        return self.create_infinite_stream(generate_chunks, rng)
