# LinUCB: a ridge regression per arm on the event's context.
lin_ucb:
  kind: lin_ucb
  alpha: 0.5 # weight of the confidence bonus
  ridge: 1.0 # penalty on the weights
