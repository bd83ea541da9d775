"""Score intervals, which keep their coverage when outcomes are rare or weights are heavy.

The Wald interval, value +- t sqrt(V), fails there: a sample that lacks its few large terms has both
a low value and a low variance. Like Wilson's interval for a proportion, these test each candidate
value against the variance that it would imply. Sides lie on the last axis, as (below, above).
"""

import numpy as np
from numpy.typing import ArrayLike


def compute_half_widths(
    variance: ArrayLike, variance_slopes: ArrayLike, critical_value: ArrayLike
) -> np.ndarray:
    """Solve d^2 = t^2 (V + slope d) for the half-width d on each side.

    Args:
        variance: (...) the estimate's variance V.
        variance_slopes: (..., 2) the increase of V per unit that the true value lies below and
            above the estimate: the change in the estimate from one more rare outcome on that side.
        critical_value: (...) the quantile t.

    Returns:
        (..., 2) half-widths.

    >>> compute_half_widths(0.0, [0.0, 1 / 100], 2.0)  # no click in 100 events
    array([0.  , 0.04])
    """
    t_squared = np.square(critical_value)[..., None]
    shift = t_squared * np.asarray(variance_slopes) / 2
    return shift + np.sqrt(shift**2 + t_squared * np.asarray(variance)[..., None])


def combine_half_widths(first: ArrayLike, second: ArrayLike, correlation: ArrayLike) -> np.ndarray:
    """The half-widths of a difference, from those of its terms (Zou and Donner 2008).

    Args:
        first, second: (..., 2) half-widths of the two estimates.
        correlation: (...) of the two estimates.

    Returns:
        (..., 2) half-widths of first - second.

    >>> combine_half_widths([3.0, 0.0], [0.0, 4.0], 0.0)
    array([5., 0.])
    """
    own, other = np.asarray(first), np.asarray(second)[..., ::-1]
    return np.sqrt(
        (own - other) ** 2 + 2 * own * other * (1 - np.clip(correlation, -1, 1))[..., None]
    )
