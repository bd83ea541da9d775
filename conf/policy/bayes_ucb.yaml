# Beta posterior mean plus c standard deviations.
bayes_ucb:
  kind: bayes_ucb
  c: 2.0
