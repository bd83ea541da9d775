"""The family of spend."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from toolkit.bayes.model.families.base import MIN_DISPERSION, Family


class Gamma(Family):
    """A positive amount with mean m = exp(predictor) and variance dispersion * m^2.

    Its score is linear in the amount, so fitted means track totals whatever the true tail.
    """

    support = "positive numbers"
    is_discrete = False

    def is_in_support(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes > 0

    def estimate_intercept(self, outcome_sum: Any, outcome_count: Any) -> np.ndarray:
        return np.log(np.where(outcome_count > 0, outcome_sum / np.maximum(outcome_count, 1), 1))

    def compute_mean(self, predictor: Any, xp: ModuleType = jnp) -> Any:
        return xp.exp(predictor)

    def compute_log_kernel(self, predictor: Any, outcomes: Any, dispersion: Any) -> jax.Array:
        log_ratio = jnp.log(outcomes) - predictor
        deviance = jnp.expm1(log_ratio) - log_ratio
        return -deviance / (dispersion + MIN_DISPERSION) - jnp.log(outcomes)

    def compute_log_normalizer(self, outcomes: Any, dispersion: Any) -> jax.Array:
        shape = 1 / (dispersion + MIN_DISPERSION)
        return shape * (jnp.log(shape) - 1) - gammaln(shape)

    def draw_outcomes(
        self, rng: np.random.Generator, predictor: np.ndarray, dispersion: Any
    ) -> np.ndarray:
        shape = 1 / (dispersion + MIN_DISPERSION)
        amounts = rng.gamma(shape, np.exp(predictor) / shape)
        return np.maximum(amounts, np.finfo(np.float32).tiny)  # a small shape can underflow to 0
