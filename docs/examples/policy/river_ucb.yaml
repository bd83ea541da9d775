# river's UCB.
river_ucb:
  kind: file
  path: ${here:river_ucb.py}
  delta: 1.0
