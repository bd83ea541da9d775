# Uniformly random slates: the baseline.
random:
  kind: random
