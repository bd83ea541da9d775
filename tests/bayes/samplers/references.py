"""Independent references, and assertions that compare draws with them."""

import numpy as np
from scipy.special import softmax

from toolkit.bayes.samplers.convergence import ess_bulk


def integrate_posterior(feature, outcome, intercept_sd):
    """The posterior (mean, sd) of the slope and of the intercept of one regression, on a grid."""
    slope, intercept = np.meshgrid(np.linspace(-6, 6, 121), np.linspace(-30, 15, 301))
    log_density = -(slope**2) / 2 - (intercept / intercept_sd) ** 2 / 2
    for (x, y), count in zip(
        *np.unique(np.c_[feature, outcome], axis=0, return_counts=True), strict=True
    ):
        logit = slope * x + intercept
        log_density += count * (y * logit - np.logaddexp(0, logit))
    return [compute_moments(grid, softmax(log_density)) for grid in (slope, intercept)]


def compute_moments(grid, weights):
    mean = np.sum(weights * grid)
    return mean, np.sqrt(np.sum(weights * (grid - mean) ** 2))


def assert_moments(draws, mean, sd):
    """Within four Monte Carlo standard errors, of draws that mix well enough to tell."""
    for values, expected in ((draws, mean), ((draws - mean) ** 2, sd**2)):
        ess = ess_bulk(values)
        assert np.all(ess > 200)
        error = values.std(axis=(0, 1)) / np.sqrt(ess)
        np.testing.assert_array_less(np.abs(values.mean(axis=(0, 1)) - expected), 4 * error)


def assert_same_posterior(actual, expected_posterior):
    assert actual.draws.keys() == expected_posterior.draws.keys()
    for site, values in actual.draws.items():
        pair = values, expected_posterior.draws[site]
        assert pair[0].shape[2:] == pair[1].shape[2:]
        center = np.median(values, axis=(0, 1))
        for each in (pair, [np.abs(draws - center) for draws in pair]):
            error = np.sqrt(sum(draws.var(axis=(0, 1)) / ess_bulk(draws) for draws in each))
            gap = np.abs(each[0].mean(axis=(0, 1)) - each[1].mean(axis=(0, 1)))
            np.testing.assert_array_less(gap, 4.5 * error, err_msg=site)
