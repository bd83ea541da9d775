"""The half-widths of a policy's interval, for each shape that its errors can have.

Sides lie on the last axis, as (below, above).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolkit.bandits.intervals import combine_half_widths
from toolkit.bandits.replay.variance import VarianceComponents

PRIOR_OUTCOME_COUNT = 10  # the weight of the log's rare outcomes, in units of a policy's own


class NormalErrors:
    """Errors with a symmetric distribution, which get Student's interval."""

    def compute_half_widths(
        self, value: ArrayLike, variance: VarianceComponents, critical_value: ArrayLike
    ) -> np.ndarray:
        """Return (..., 2) half-widths for estimates of shape (...)."""
        half_width = critical_value * np.sqrt(variance.total)
        return np.stack([half_width, half_width], axis=-1)


class Tail(NamedTuple):
    """The rewards on one side of the baseline, as distances from it.

    Attributes:
        size: The distance of the outcome that a random unit of distance belongs to. 0 if no reward
            can lie on this side.
        mean: The policy's mean distance on this side.
        variance_factor: Converts the estimate's variance to that of `mean`.
    """

    size: float = 0.0
    mean: float = 0.0
    variance_factor: float = 0.0


@dataclass(frozen=True)
class RareOutcomeErrors(NormalErrors):
    """Errors of rewards that mostly equal a baseline, such as clicks, revenue or refunds.

    The mean distance on each side gets Wilson's interval, which keeps its coverage when few or no
    outcomes were observed there.
    """

    baseline: float
    lower_tail: Tail
    upper_tail: Tail

    def compute_half_widths(
        self, value: ArrayLike, variance: VarianceComponents, critical_value: ArrayLike
    ) -> np.ndarray:
        distance = np.asarray(value) - self.baseline
        shared = min(self.lower_tail.mean, self.upper_tail.mean)
        upper, lower = (
            _compute_wilson_widths(tail, np.maximum(mean, 0) + shared, variance, critical_value)
            for tail, mean in [(self.upper_tail, distance), (self.lower_tail, -distance)]
        )
        return combine_half_widths(upper, lower, 0.0)


def _compute_wilson_widths(
    tail: Tail, mean: np.ndarray, variance: VarianceComponents, critical_value: ArrayLike
) -> np.ndarray:
    if not tail.size:
        return np.zeros((*np.shape(mean), 2))
    unit = np.maximum(tail.size, mean)
    rate, rate_variance = mean / unit, variance.total * tail.variance_factor / unit**2
    bernoulli_variance = rate * (1 - rate)
    is_informative = (bernoulli_variance > 1e-14) & (rate_variance > 0)
    implied_size = bernoulli_variance / np.where(is_informative, rate_variance, 1)
    shift = np.square(critical_value) / np.where(is_informative, implied_size, variance.sample_size)
    center = (rate + shift / 2) / (1 + shift)
    radius = np.sqrt(bernoulli_variance * shift + shift**2 / 4) / (1 + shift)
    widths = [
        np.clip(rate - center + radius, 0, rate),
        np.clip(center + radius - rate, 0, 1 - rate),
    ]
    return np.stack([unit * width for width in widths], axis=-1)


def fit_error_model(
    rows: np.ndarray, reward: np.ndarray, reward_range: tuple[float, float]
) -> NormalErrors:
    """Choose the shape of a policy's errors from the rewards that it matched.

    Args:
        rows: (M,) the matched rows of all replicates.
        reward: (N,) of the log.
    """
    matched = reward.take(rows)
    baseline = float(np.quantile(matched, 0.5, method="lower"))
    if 2 * np.count_nonzero(matched == baseline) < len(matched):
        return NormalErrors()
    matched, distances = matched - baseline, reward[reward != baseline] - baseline
    tails = [
        _fit_tail(rows, sign * matched, sign * distances, sign * (bound - baseline))
        for sign, bound in zip((-1, 1), reward_range, strict=True)
    ]
    return RareOutcomeErrors(baseline, *tails)


def _fit_tail(rows: np.ndarray, matched: np.ndarray, logged: np.ndarray, limit: float) -> Tail:
    """A policy with few outcomes has probably missed the large ones, so the log's count too."""
    own, logged = matched[matched > 0], logged[logged > 0]
    logged_size = logged @ logged / logged.sum() if len(logged) else limit
    if not len(own):
        return Tail(logged_size)
    own_size, weights = (
        own @ own / own.sum(),
        [len(np.unique(rows[matched > 0])), PRIOR_OUTCOME_COUNT],
    )
    size = max(own_size, np.average([own_size, logged_size], weights=weights))
    return Tail(size, own.sum() / len(matched), own @ own / (matched @ matched) * size / own_size)


class ValueEstimate(NamedTuple):
    """A policy's estimated value, or one value for each horizon."""

    value: np.ndarray | float
    variance: VarianceComponents
    errors: NormalErrors

    def compute_half_widths(self, critical_value: ArrayLike) -> np.ndarray:
        """Return (..., 2) half-widths at a quantile of Student's t."""
        return self.errors.compute_half_widths(self.value, self.variance, critical_value)


def compute_difference_widths(
    first: ValueEstimate, second: ValueEstimate, variance: float, critical_value: float
) -> np.ndarray:
    """Return the (2,) half-widths of `first - second`, whose variance is `variance`.

    Each side combines the policies' own half-widths, so a policy that matched no click is not
    taken to have a rate of exactly 0. Neither side is narrower than Student's interval.
    """
    variances = np.array([first.variance.total, second.variance.total])
    product = np.sqrt(variances).prod()
    correlation = (variances.sum() - variance) / (2 * product) if product else 0.0
    if first.value != second.value and variance <= 1e-9 * product:
        correlation = 0.0  # a few replicates gave the same difference by coincidence
    widths = first.compute_half_widths(critical_value), second.compute_half_widths(critical_value)
    return np.maximum(combine_half_widths(*widths, correlation), critical_value * np.sqrt(variance))
