"""Inverse propensity scoring (Horvitz and Thompson 1952)."""

from toolkit.bandits.off_policy.estimators.base import Estimator, WeightedSample
from toolkit.bandits.off_policy.inference import Linearization


class InversePropensity(Estimator):
    """mean(w r). Unbiased if the propensities are right."""

    name = "ips"
    label = "IPS"

    def estimate_value(self, sample: WeightedSample) -> Linearization:
        terms = sample.weights * sample.reward
        return Linearization(terms.mean(), sample.center(terms), sample.weights)
