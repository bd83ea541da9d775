"""Arithmetic on horizons: the numbers of matches that replicates are scored on."""

import numpy as np

MAX_INCOMPLETE_SHARE = 0.01  # of a policy's replicates may end early and keep their partial means
SAFETY_MARGIN = 4.3  # standard deviations below the expected matches: 1 failure in 100,000


def subtract_margin(expected_matches: float) -> int:
    """Return a count that a Poisson variable with this mean almost always reaches."""
    return max(1, int(max(np.sqrt(expected_matches) - SAFETY_MARGIN / 2, 0) ** 2))


def find_common_horizon(lengths: np.ndarray) -> int:
    """Return the longest horizon that all but `MAX_INCOMPLETE_SHARE` of the replicates reach."""
    return int(np.sort(lengths)[int(MAX_INCOMPLETE_SHARE * len(lengths))])


def round_down(horizon: int, digits: int = 3) -> int:
    """Keep `digits` significant digits, so that the jobs of a sweep have horizons in common.

    >>> round_down(19_876)
    19800
    """
    unit = 10 ** max(len(str(horizon)) - digits, 0)
    return horizon // unit * unit


def list_round_horizons(maximum: int) -> np.ndarray:
    """Return every horizon of three significant digits up to `maximum`, and `maximum` itself."""
    steps = [np.arange(1, 1000) * 10**power for power in range(len(str(maximum)))]
    horizons = np.unique(np.concatenate([*steps, [maximum]]))
    return horizons[(horizons >= 1) & (horizons <= maximum)]
