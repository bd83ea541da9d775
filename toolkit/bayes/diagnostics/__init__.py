"""Summaries and checks of a fit: estimates, log losses, predictive checks and calibration."""

from toolkit.bayes.samplers.convergence import ess_bulk

__all__ = ["ess_bulk"]
