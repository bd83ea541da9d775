"""Simulated environments, whose true reward rates are known, and the logs drawn from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from toolkit.bandits.log import Log
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError

GENRES = ("Action", "Comedy", "Crime", "Documentary", "Drama", "Horror", "Romance", "Sci-Fi")
BASE_LOGIT = -1.1  # about a quarter of rewards are 1
MAX_CELLS = 200_000_000
MAX_RATES = 10_000_000
SIMULATED_NOTE = Diagnostic(
    "simulated_log", "note", "This log is simulated, so its true reward rates are known."
)


@dataclass(frozen=True)
class SimulatedEnvironment:
    """K arms with rewards of 0 or 1, and a logger that ignores user and time.

    Attributes:
        name: The name of its logs.
        propensities: (K,) the logger's probability of each arm.
        logits: (P, K) of a reward of 1, in each of P phases.
        phase_length: The events in a phase. The last phase never ends.
        slopes: (D, K) the effect of each standard normal feature on each logit.
        genres: (K, F) one-hot.
    """

    name: str
    propensities: np.ndarray
    logits: np.ndarray
    phase_length: int = 1
    slopes: np.ndarray | None = None
    genres: np.ndarray | None = None

    @property
    def arm_count(self) -> int:
        """K."""
        return len(self.propensities)

    def draw_log(self, event_count: int, rng: np.random.Generator) -> Log:
        """Return about `event_count` events, of which each arm has its share and at least one."""
        self._check_size(event_count)
        counts = np.maximum(np.rint(event_count * self.propensities), 1).astype(np.int64)
        arm = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return self._draw_rewards(rng.permutation(arm), rng)

    def draw_online_log(self, event_count: int, rng: np.random.Generator) -> Log:
        """Return `event_count` events in order, whose arms are independent and uniform."""
        self._check_size(event_count)
        arm = rng.integers(self.arm_count, size=event_count, dtype=np.int32)
        return replace(self._draw_rewards(arm, rng), order="file")

    def _check_size(self, event_count: int) -> None:
        if self.slopes is not None and event_count * sum(self.slopes.shape) > MAX_CELLS:
            raise UserError(
                f"Events x (arms + features) exceeds the limit of {MAX_CELLS:,} for a simulated "
                "log with context. Lower one of them."
            )

    def _draw_rewards(self, arm: np.ndarray, rng: np.random.Generator) -> Log:
        phase_count, logits, context = len(self.logits), self.logits, None
        state = np.minimum(
            np.arange(len(arm), dtype=np.int32) // self.phase_length, phase_count - 1
        )
        if self.slopes is not None:
            context = rng.standard_normal((len(arm), len(self.slopes)), np.float32)
            logits, state = logits[state] + context @ self.slopes, np.arange(len(arm))
        rates = 1 / (1 + np.exp(-logits))
        return Log(
            arm=arm,
            reward=(rng.random(len(arm)) < rates[state, arm]).astype(np.float64),
            arms=self._arms,
            context_free=True,
            order="shuffle" if phase_count == 1 else "file",
            context=context,
            arm_features=self.genres,
            declared_reward_range=(0.0, 1.0),
            name=self.name,
            arm_noun="arm" if self.genres is None else "movie",
            min_events_setting=None,
            diagnostics=[SIMULATED_NOTE],
            true_rates=rates,
            true_rate_index=state,
        )

    @cached_property
    def _arms(self) -> pd.DataFrame:
        ids = [str(arm + 1) for arm in range(self.arm_count)]
        if self.genres is None:
            return pd.DataFrame({"id": ids, "title": [f"Arm {arm}" for arm in ids]})
        genres = [", ".join(np.compress(row, GENRES)) for row in self.genres.astype(bool)]
        titles = [f"Movie {arm} ({names})" for arm, names in zip(ids, genres, strict=True)]
        return pd.DataFrame({"id": ids, "title": titles})


def create_movie_environment(
    arm_count: int, skew: float, rng: np.random.Generator
) -> SimulatedEnvironment:
    """Return movies whose quality depends on genre, and correlates with popularity.

    `skew` is the ratio of the highest propensity to the lowest.
    """
    genres = _draw_genres(arm_count, rng)
    quality = genres @ rng.normal(0, 0.3, len(GENRES)) + rng.normal(0, 0.45, arm_count)
    popularity = quality + rng.normal(0, 0.6, arm_count)
    propensities = compute_power_law(arm_count, skew)[np.argsort(np.argsort(-popularity))]
    logits = BASE_LOGIT + quality[None]
    return SimulatedEnvironment("a simulated log", propensities, logits, genres=genres)


def create_contextual_environment(
    arm_count: int, feature_count: int, rng: np.random.Generator
) -> SimulatedEnvironment:
    """Return movies whose rates depend on the user's features, largely through their genres."""
    genres = _draw_genres(arm_count, rng)
    shared = rng.normal(0, 0.8, (feature_count, len(GENRES))) @ genres.T
    slopes = (shared + rng.normal(0, 0.5, (feature_count, arm_count))) / np.sqrt(feature_count)
    logits, uniform = rng.normal(BASE_LOGIT, 0.3, (1, arm_count)), compute_power_law(arm_count, 1)
    return SimulatedEnvironment("a simulated log with context", uniform, logits, 1, slopes, genres)


def create_drifting_environment(
    arm_count: int, phase_count: int, phase_length: int, rng: np.random.Generator
) -> SimulatedEnvironment:
    """Return arms whose rates are drawn anew in each phase of `phase_length` events."""
    if arm_count * phase_count > MAX_RATES:
        raise UserError(f"Arms x phases exceeds the limit of {MAX_RATES:,}. Lower one of them.")
    logits = rng.normal(BASE_LOGIT, 0.9, (phase_count, arm_count))
    uniform = compute_power_law(arm_count, 1)
    return SimulatedEnvironment("a simulated log that drifts", uniform, logits, phase_length)


def compute_power_law(count: int, skew: float) -> np.ndarray:
    """Return (count,) shares that fall as a power of rank, the first `skew` times the last."""
    shares = np.arange(1.0, count + 1) ** -(np.log(skew) / np.log(count))
    return shares / shares.sum()


def _draw_genres(arm_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (K, F) indicators of one or two genres for each arm."""
    genres = np.zeros((arm_count, len(GENRES)))
    np.put_along_axis(genres, rng.integers(len(GENRES), size=(arm_count, 2)), 1, axis=1)
    return genres
