"""Doubly robust scores of simulated responses, and the errors of their mean.

A policy's score is the model's prediction for the arms that it chose, plus a correction: the
weighted prediction errors of the logged events that its slates matched.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toolkit.bandits.intervals import compute_half_widths
from toolkit.bandits.replay.intervals import NormalErrors
from toolkit.bandits.replay.trajectory import Residuals, Trajectory
from toolkit.bandits.replay.variance import VarianceComponents


@dataclass(frozen=True, kw_only=True)
class SimulatedTrajectory(Trajectory):
    """T simulated responses, with the corrections from the C logged events that matched.

    Attributes:
        chosen_arms: (T,).
        predictions: (T,) the model's reward of each chosen arm.
        probe_rows: (C,) in the log.
        probe_steps: (C,) ascending: the response whose policy each event was matched against.
        probe_weights: (C,) each event's importance weight, in units of responses.
        probe_errors: (C,) each event's reward minus its prediction.
    """

    chosen_arms: np.ndarray
    predictions: np.ndarray
    probe_rows: np.ndarray
    probe_steps: np.ndarray
    probe_weights: np.ndarray
    probe_errors: np.ndarray

    @property
    def arms(self) -> np.ndarray:
        return self.chosen_arms[: len(self)]

    @property
    def scores(self) -> np.ndarray:
        corrections = np.bincount(self.probe_steps, self._corrections, len(self))
        return self.predictions[: len(self)] + corrections[: len(self)]

    def compute_residuals(self, value: float) -> Residuals:
        count = np.searchsorted(self.probe_steps, len(self))
        rows = np.append(self.rows, self.probe_rows[:count])
        return Residuals(
            rows, np.append(self.predictions[: len(self)] - value, self._corrections[:count])
        )

    @property
    def _corrections(self) -> np.ndarray:
        return self.probe_weights * self.probe_errors


class Correction(NamedTuple):
    """What the logged events add to the model's value of one policy.

    Attributes:
        observed_share: Of the policy's choices, the share that the weighted events represent.
        typical_weight: The weight in the estimate of the event that a random unit of weight
            belongs to.
    """

    value: float
    standard_error: float
    observed_share: float
    typical_weight: float


def summarize_correction(trajectories: Sequence[Trajectory]) -> Correction:
    """Pool the matched events of a policy's replicates."""
    runs = [run for run in trajectories if isinstance(run, SimulatedTrajectory)]
    rows, weights, errors = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("probe_rows", "probe_weights", "probe_errors")
    )
    weights, clusters = weights / sum(map(len, runs)), runs[0].log.cluster
    unit_totals = np.bincount(rows if clusters is None else clusters[rows], weights * errors)
    row_weights, total = np.bincount(rows, weights), weights.sum()
    typical_weight = row_weights @ row_weights / total if total else 1.0
    return Correction(unit_totals.sum(), np.linalg.norm(unit_totals), total, typical_weight)


@dataclass(frozen=True)
class DoublyRobustErrors(NormalErrors):
    """Sampling errors with heavy weights, plus an allowance for the model's bias.

    The correction removes the model's error from the score, but not from what the policy learned,
    nor from the choices that clipped weights leave out. Both remaining biases grow with the
    model's error, so each side is widened by the size of the correction.

    Attributes:
        error_sizes: (2,) the typical size of a negative and of a positive prediction error.
    """

    correction: Correction
    error_sizes: np.ndarray

    def compute_half_widths(
        self, value: ArrayLike, variance: VarianceComponents, critical_value: ArrayLike
    ) -> np.ndarray:
        slopes = self.correction.typical_weight * self.error_sizes
        widths = compute_half_widths(variance.total, slopes, critical_value)
        return widths + abs(self.correction.value)
