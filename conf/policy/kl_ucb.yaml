# The tightest upper bound for clicks, by KL divergence.
kl_ucb:
  kind: kl_ucb
