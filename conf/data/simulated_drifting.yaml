# A simulated log whose rates change over time, replayed in order.
kind: simulated_drifting
arms: 20
events: 200000
phases: 8 # periods of equal length, each with new rates
seed: 0 # of the environment and its log, which the run's own seed does not change
default_slate_size: 5
