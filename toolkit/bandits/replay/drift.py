"""The variance that drift adds to a learner's estimate on an ordered log.

When the best arm changes, the noise of a period's rewards decides when a learner switches. All
replicates see that noise in the same order, so it is not in their variance, and leverage by arm
misses it too. The allowance for it is empirical, and the audit's worlds with drift test it.
"""

import numpy as np

from toolkit.bandits.log import Log

ALLOWANCE = 1.25
MAX_PERIODS = 20
MIN_CELL_EVENTS = 150  # mean events of a candidate in a period
BACKFITTING_STEPS = 20


def measure_drift_share(log: Log) -> float:
    """Return the share of the variance between arms' means that changes from period to period.

    It is 0 for a shuffled log, and for changes that sampling noise or a common trend explains.
    """
    arm_count, event_count = len(log.arms), len(log.arm)
    candidate_count = arm_count if log.candidates is None else log.candidates.sizes.mean()
    period_count = int(np.clip(event_count / candidate_count / MIN_CELL_EVENTS, 2, MAX_PERIODS))
    if log.order == "shuffle" or event_count < period_count:
        return 0.0
    periods = zip(*(np.array_split(x, period_count) for x in (log.arm, log.reward)), strict=True)
    counts, totals = np.stack(
        [[np.bincount(arm, x, arm_count) for x in (None, reward)] for arm, reward in periods],
        axis=1,
    )
    means, arm_effects = totals / np.maximum(counts, 1), np.zeros(arm_count)
    for _ in range(BACKFITTING_STEPS):
        gaps = means - np.average(means - arm_effects, 1, counts, keepdims=True)
        arm_effects = np.average(gaps, 0, counts)
    interaction = np.sum(counts * (gaps - arm_effects) ** 2)
    total = np.sum(counts * (gaps - np.average(gaps, 1, counts, keepdims=True)) ** 2)
    degrees = max(int(np.count_nonzero(counts)) - arm_count - period_count + 1, 1)
    max_noise = log.reward.var() * (degrees + 3 * np.sqrt(2 * degrees))
    return min((interaction - max_noise) / total, 1.0) if interaction > max_noise > 0 else 0.0


def compute_drift_variance(
    drift_share: np.ndarray | float, log_variance: np.ndarray, run_variance: np.ndarray
) -> np.ndarray:
    """Return the allowance, from the log's variance and the variance of a single replicate.

    It vanishes with either: a policy whose replicates agree does not depend on the noise.
    """
    log_variance = np.maximum(log_variance, 0)
    total = np.maximum(log_variance + run_variance, np.finfo(float).tiny)
    return ALLOWANCE * drift_share * log_variance * run_variance / total
