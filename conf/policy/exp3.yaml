# Exponential weights, for slates and batches.
exp3:
  kind: exp3
  gamma: 0.1 # share of uniform exploration, and the learning rate
