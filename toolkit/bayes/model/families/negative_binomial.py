"""The family of unit counts."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from toolkit.bayes.model.families.base import MIN_DISPERSION, Family
from toolkit.bayes.model.families.bernoulli import softplus

MAX_POISSON_RATE = 1e15  # NumPy's generator rejects rates near 2^63


class ShiftedNegativeBinomial(Family):
    """1 plus a count with mean m = exp(predictor) and variance m + dispersion * m^2."""

    support = "whole numbers from 1"

    def is_in_support(self, outcomes: np.ndarray) -> np.ndarray:
        return (outcomes >= 1) & (outcomes % 1 == 0)

    def estimate_intercept(self, outcome_sum: Any, outcome_count: Any) -> np.ndarray:
        return np.log((outcome_sum - outcome_count + 0.5) / (outcome_count + 0.5))

    def compute_mean(self, predictor: Any, xp: ModuleType = jnp) -> Any:
        return 1 + xp.exp(predictor)

    def compute_log_kernel(self, predictor: Any, outcomes: Any, dispersion: Any) -> jax.Array:
        shape = 1 / (dispersion + MIN_DISPERSION)
        logit = predictor - jnp.log(shape)
        return -(outcomes - 1) * softplus(-logit) - shape * softplus(logit)

    def compute_log_normalizer(self, outcomes: Any, dispersion: Any) -> jax.Array:
        shape = 1 / (dispersion + MIN_DISPERSION)
        return gammaln(outcomes - 1 + shape) - gammaln(shape) - gammaln(outcomes)

    def draw_outcomes(
        self, rng: np.random.Generator, predictor: np.ndarray, dispersion: Any
    ) -> np.ndarray:
        shape = 1 / (dispersion + MIN_DISPERSION)
        rates = rng.gamma(shape, np.exp(predictor) / shape)
        return 1.0 + rng.poisson(np.minimum(rates, MAX_POISSON_RATE))
