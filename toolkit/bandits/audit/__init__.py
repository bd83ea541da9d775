"""Bias and coverage of the evaluators and estimators, in simulated worlds with known values."""
