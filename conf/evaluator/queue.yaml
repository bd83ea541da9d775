# Pulls each arm's next unused reward: unbiased and often longer, without context.
kind: queue
default_horizon: auto
