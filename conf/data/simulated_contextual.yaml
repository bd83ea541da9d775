# A simulated log in which the best movie depends on the user's features.
kind: simulated_contextual
arms: 20
events: 60000
features: 5
seed: 0 # of the environment and its log, which the run's own seed does not change
default_slate_size: 5
