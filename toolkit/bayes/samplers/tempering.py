"""Keeping intervals calibrated where amounts have heavier tails than their family.

Under the right family, the squared scores sum to the information. Under heavier tails the fitted
means stay consistent but the scores vary more, so the posterior is too narrow by that ratio.
Raising the likelihood to its inverse restores the width (Holmes and Walker 2017).
"""

from typing import Any

import numpy as np

MIN_Z_SCORE = 2.5  # of the ratio's excess over 1; a smaller excess leaves the likelihood as it is


def compute_likelihood_weights(
    squared_scores: Any, information: Any, cell_count: Any, dispersion: Any
) -> np.ndarray:
    """The power, at most 1, for each outcome's likelihood. All arguments have one shape.

    Args:
        squared_scores: The sum over cells of the squared derivative by the predictor.
        information: The sum over cells of minus the second derivative.
    """
    ratio = squared_scores / np.maximum(information, 1e-12)
    effective_count = np.maximum(np.minimum(cell_count, information), 1e-12)
    is_heavy_tailed = ratio > 1 + MIN_Z_SCORE * np.sqrt((1 + 3 * dispersion) / effective_count)
    return 1 / np.where(is_heavy_tailed, ratio, 1)
