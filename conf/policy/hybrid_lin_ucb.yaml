# LinUCB with weights shared through arm features, such as genres.
hybrid_lin_ucb:
  kind: hybrid_lin_ucb
  alpha: 0.5 # weight of the confidence bonus
  ridge: 10.0 # penalty on the weights
