"""The factor by which a row's effect on a learner's value exceeds the row's weight.

A learner plays an arm more when its sample mean exceeds its true mean. Intervals that ignore this
are too narrow.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from toolkit.bandits.log import Log

QUANTILE_COUNT = 20  # strata of predicted reward, for contextual policies
MAX_FITTED_ROWS = 5_000  # of each arm


@dataclass(frozen=True)
class Strata:
    """G groups of rows that a policy treats alike.

    Attributes:
        index: (N,) the stratum of each row.
        means: (G,) the mean reward.
        shares: (G,) of a stream that shows every candidate equally often.
        match_rate: The share of that stream that any policy matches.
    """

    index: np.ndarray
    means: np.ndarray
    shares: np.ndarray
    match_rate: float

    def compute_leverage(self, match_counts: np.ndarray) -> np.ndarray:
        """Return (G,) the effect of each mean on the value, per unit of its share of the matches.

        It is 1 for a policy that ignores rewards. The log-odds of being in the slate are taken to
        be linear in a stratum's mean, with the slope observed across strata. A higher mean then
        moves matches from the strata that are only sometimes in the slate.
        """
        inclusion = self.match_rate * match_counts / match_counts.sum() / self.shares
        inclusion = np.minimum(inclusion, 1)
        weights = self.shares * inclusion * (1 - inclusion)
        is_varying = weights > 0
        if not is_varying.any() or np.ptp(self.means[is_varying]) <= 1e-9 * abs(self.means).max():
            return np.ones(len(match_counts))
        gaps = self.means - np.average(self.means, weights=weights)
        slope = (weights * gaps)[is_varying] @ logit(inclusion[is_varying]) / (weights @ gaps**2)
        return 1 + slope * (1 - inclusion) * gaps


def stratify_by_prediction(log: Log, weights: np.ndarray, match_rate: float) -> Strata:
    """Group rows by the reward that a ridge regression per arm predicts from the context.

    Args:
        weights: (N,) proportional to each row's probability of being in the stream.
    """
    assert log.context is not None
    predictions, ends = np.empty(len(log.arm)), np.cumsum(np.bincount(log.arm))
    for rows in np.split(np.argsort(log.arm, kind="stable"), ends[:-1]):
        x = log.context[rows] - log.context[rows].mean(axis=0)
        mean, sample = log.reward[rows].mean(), slice(None, None, 1 + len(rows) // MAX_FITTED_ROWS)
        design = x[sample].astype(float)
        gram = design.T @ design + np.eye(x.shape[1])
        slopes = np.linalg.solve(gram, design.T @ (log.reward[rows[sample]] - mean))
        predictions[rows] = mean + x @ slopes
    quantiles = np.quantile(predictions, np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT)
    index = np.searchsorted(quantiles, predictions)
    index = (np.cumsum(np.bincount(index) > 0) - 1)[index]
    totals = np.bincount(index, weights)
    means = np.bincount(index, weights * log.reward) / totals
    return Strata(index, means, totals / totals.sum(), match_rate)
