"""The sampling error of importance-weighted means, under clusters and rare rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from toolkit.bandits.intervals import compute_half_widths
from toolkit.common.statistics import CONFIDENCE_LEVEL, estimate_cluster_covariance


class Interval(NamedTuple):
    """A value with its bounds, which are NaN if it has no interval."""

    value: float
    lower: float = np.nan
    upper: float = np.nan


@dataclass(frozen=True)
class Linearization:
    """An estimate, and how its error depends on each of N events.

    Attributes:
        influence_values: (N,) centred terms, whose mean is about the error of `center`.
        weights: (N,) the change in each term per unit of its event's reward.
        bias: The estimated bias of `value`, which was accepted for a lower variance.
    """

    value: float
    influence_values: np.ndarray
    weights: np.ndarray
    bias: float = 0.0

    @property
    def center(self) -> float:
        """The unbiased estimate, about which the interval is built."""
        return self.value - self.bias

    def __sub__(self, other: Linearization) -> Linearization:
        return Linearization(
            self.value - other.value,
            self.influence_values - other.influence_values,
            self.weights - other.weights,
            self.bias - other.bias,
        )


@dataclass(frozen=True)
class SamplingUnits:
    """The independent units of a log: the clusters in the (N,) `cluster`, or else its events."""

    cluster: np.ndarray | None
    event_count: int

    def sum_terms(self, estimate: Linearization) -> np.ndarray:
        """(G,) each unit's sum of the influence values of `estimate`."""
        terms = estimate.influence_values
        return terms if self.cluster is None else np.bincount(self._indices, terms)

    def estimate_covariance(self, sums: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
        """The (P, P) covariance of P estimates, from their `sums`, and its degrees of freedom."""
        if self.cluster is not None:
            errors = np.column_stack(sums) / self.event_count
            return estimate_cluster_covariance(errors, None, self._sizes)
        degrees = self.event_count - 1 or np.nan
        products = np.array([[first @ second for second in sums] for first in sums])
        return products / (self.event_count * degrees), degrees

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.asarray(self.cluster, np.intp)  # which `bincount` would copy to on every call

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self._indices)


class ErrorModel(NamedTuple):
    """The inputs of a score interval: see `compute_half_widths`."""

    variance: float
    variance_slopes: np.ndarray
    degrees_of_freedom: float

    @classmethod
    def from_estimate(
        cls, estimate: Linearization, units: SamplingUnits, jumps: np.ndarray
    ) -> Self:
        """Estimate the variance and its slopes.

        A large term that the sample lacks is like those that it has, or is an extreme reward at a
        typical weight.

        Args:
            jumps: (2,) how far below and above the typical reward another can be.
        """
        sums = units.sum_terms(estimate)
        covariance, degrees_of_freedom = units.estimate_covariance([sums])
        skew = _compute_ratio(np.einsum("g,g,g", sums, sums, sums), sums @ sums) / units.event_count
        rising, falling = _compute_typical_weights(estimate.weights) / units.event_count
        slopes = np.max([[-skew, skew], rising * jumps, falling * jumps[::-1]], axis=0)
        return cls(covariance[0, 0], slopes, degrees_of_freedom)

    def compute_half_widths(
        self, critical_value: float | None = None, level: float = CONFIDENCE_LEVEL
    ) -> np.ndarray:
        """(2,) below and above. `critical_value` is by default Student's t at `level`."""
        if critical_value is None:
            critical_value = stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return compute_half_widths(self.variance, self.variance_slopes, critical_value)


def _compute_typical_weights(weights: np.ndarray) -> np.ndarray:
    """For the positive and the negative weights, the size of the one that a unit belongs to."""
    positive = weights if weights.min() >= 0 else weights.clip(min=0)
    squares, total = positive @ positive, positive.sum()
    if positive is weights:
        return np.array([_compute_ratio(squares, total), 0.0])
    negative = np.subtract(positive, weights, out=positive)
    return np.array(
        [_compute_ratio(squares, total), _compute_ratio(negative @ negative, negative.sum())]
    )


def _compute_ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0
