# A simulated log shaped like MovieLens, whose true rates are known.
kind: simulated
arms: 100
events: 1500000
skew: 8 # events of the most popular movie, per event of the least
seed: 0 # of the environment and its log, which the run's own seed does not change
default_slate_size: 5
