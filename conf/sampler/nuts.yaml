# Plain NumPyro NUTS on the whole model: the slow reference.
kind: nuts
chains: 4
draws: 1000   # kept per chain
warmup: 1000  # discarded per chain
