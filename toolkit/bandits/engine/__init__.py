"""The compiled loops that run any policy on an evaluator's stream."""
