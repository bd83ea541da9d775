# Thins the log until it is uniform: unbiased.
kind: replay
default_horizon: auto
