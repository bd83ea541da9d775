"""Comparing policies on a log: evaluators, replicates, intervals and what a report says."""
