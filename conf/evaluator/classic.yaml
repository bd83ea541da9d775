# The log as it is: reproduces published figures, and is biased on a skewed log.
kind: classic
default_horizon: all
