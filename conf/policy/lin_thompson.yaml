# Thompson sampling with a ridge regression per arm on the event's context.
lin_thompson:
  kind: lin_thompson
  alpha: 0.25 # scale of the posterior draws
  ridge: 1.0 # penalty on the weights
