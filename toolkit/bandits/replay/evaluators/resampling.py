"""The base class of the evaluators that draw each event's arm uniformly, then a row of that arm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.bandits.engine.memory import Events
from toolkit.bandits.engine.policy_runner import Stream
from toolkit.bandits.replay.evaluators.base import Evaluator
from toolkit.common.errors import UserError

MAX_CHUNK_SIZE = 1 << 18
MAX_DRAWN_EVENTS = 10**11

ChunkGenerator = Callable[[Iterator[np.ndarray], np.random.Generator], Iterator[Events]]


@dataclass(frozen=True)
class InfiniteEventStream:
    """Chunks of events with uniform arms. Every iteration yields the same ones."""

    generate_chunks: ChunkGenerator
    arm_count: int
    seed: int

    def __iter__(self) -> Iterator[Events]:
        rng = np.random.default_rng(self.seed)
        return self.generate_chunks(self._generate_arms(rng), rng)

    def _generate_arms(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        size = 2048
        while True:
            yield rng.integers(self.arm_count, size=size, dtype=np.int32)
            size = min(2 * size, MAX_CHUNK_SIZE)


class ResamplingEvaluator(Evaluator):
    """Uniform arms give Binomial(batch_size, slate_size / K) responses per batch, as in a log."""

    def validate_inputs(self) -> None:
        super().validate_inputs()
        prefix, log = f"`evaluator={self.name}` draws events by arm, so it cannot", self.log
        if names := [name for name, policy in self.policies.items() if policy.contextual]:
            raise UserError(
                f"{prefix} give {', '.join(names)} a new context at each event. Set "
                "`evaluator=replay`, or `evaluator=model_based` for a longer horizon."
            )
        if log.candidates is not None:
            raise UserError(
                f"{prefix} follow the changing candidates of {log.name}. Set `evaluator=replay`."
            )
        if log.order != "shuffle":
            raise UserError(
                f"{prefix} keep the order of {log.name}. Set `evaluator=replay`, or "
                "`order=shuffle` if rewards do not drift."
            )

    @cached_property
    def is_personalized(self) -> bool:
        """Whether an arm's propensity differs between events."""
        propensity = self.log.propensity
        if propensity is None:
            return False
        means = self.sum_by_arm(propensity) / self.event_counts
        return not np.allclose(propensity, means[self.arm], 1e-6, 0)

    @property
    def max_horizon(self) -> int:
        matches = int(MAX_DRAWN_EVENTS * self.match_probabilities)
        return min(super().max_horizon, max(1, matches // self.config.replicates))

    def create_infinite_stream(self, chunks: ChunkGenerator, rng: np.random.Generator) -> Stream:
        """Return the stream that `chunks` builds from arrays of uniformly drawn arms."""
        events = InfiniteEventStream(chunks, len(self.log.arms), int(rng.integers(2**63)))
        return Stream(events, self.arrays, is_exchangeable=True)
