"""Draws from an arm's posterior, Beta(1 + successes, 1 + failures), or from its upper tail.

The density is log-concave, so the tangent of its logarithm at a cutoff bounds it: an exponential
envelope over [cutoff, 1], for rejection sampling.
"""

import math

import numpy as np

from toolkit.bandits.policies.state import jit_helper


@jit_helper
def _draw_gamma(rng: np.random.Generator, shape: float) -> float:
    """Draw from a Gamma distribution whose `shape` is at least 1 (Marsaglia and Tsang 2000)."""
    if shape == 1:
        return rng.standard_exponential()
    scale = shape - 1 / 3
    slope = 1 / np.sqrt(9 * scale)
    while True:
        normal = rng.standard_normal()
        root, square = 1 + slope * normal, normal * normal
        cube, uniform = root * root * root, rng.random()
        if root > 0 and (
            uniform < 1 - 0.0331 * square * square
            or np.log(uniform) < square / 2 + scale * (1 - cube + np.log(cube))
        ):
            return scale * cube


@jit_helper
def draw_posterior(rng: np.random.Generator, count: float, successes: float) -> float:
    """Draw from the posterior after `count` responses whose rewards sum to `successes`."""
    if count == 0:
        return rng.random()
    numerator = _draw_gamma(rng, 1 + successes)
    return numerator / (numerator + _draw_gamma(rng, 1 + count - successes))


@jit_helper
def _compute_decay(count: float, successes: float, cutoff: float) -> float:
    """Return the decrease of the envelope's logarithm from `cutoff` to 1, never exactly 0."""
    decay = count - successes - successes * (1 - cutoff) / cutoff
    return decay if abs(decay) > 1e-12 else 1e-12


@jit_helper
def compute_envelope_mass(count: float, successes: float, cutoff: float) -> float:
    """Return the envelope's integral, an upper bound of P(draw > cutoff)."""
    failures, decay = count - successes, _compute_decay(count, successes, cutoff)
    log_peak = math.lgamma(count + 2) - math.lgamma(successes + 1) - math.lgamma(failures + 1)
    log_peak += successes * np.log(cutoff) + (failures + 1) * np.log1p(-cutoff) + max(-decay, 0.0)
    return np.exp(log_peak) * -np.expm1(-abs(decay)) / abs(decay)


@jit_helper
def draw_tail(rng: np.random.Generator, count: float, successes: float, cutoff: float) -> float:
    """Return one proposal from the envelope, or 0 if it is rejected.

    If called with probability `compute_envelope_mass`, its results above `cutoff` have the same
    distribution as those of `draw_posterior`.
    """
    decay = _compute_decay(count, successes, cutoff)
    step = -np.log1p(rng.random() * np.expm1(-abs(decay))) / abs(decay)
    step = step if decay > 0 else 1 - step
    draw = cutoff + (1 - cutoff) * step
    log_ratio = successes * np.log(draw / cutoff) + (count - successes) * np.log1p(-step)
    return draw if rng.standard_exponential() >= -(log_ratio + decay * step) else 0.0
