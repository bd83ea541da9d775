# Resamples a small log to any horizon and scores held-out rows: conservative, without context.
kind: bootstrap
default_horizon: auto
