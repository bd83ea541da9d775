# @package _global_
# Check a choice model and its sampler by simulation-based calibration.
defaults:
  - /model: default
  - /sampler: fast
  - _self_

task: calibration
datasets: 300   # each is drawn from the prior, and fitted
rows: 200       # the size of each data set
features: 2
items: 3
covariates: 0   # values that vary by row and item; the first is the price
groups: 0       # customers with their own effects; the rows are assigned to them in turn
periods: 0      # periods with their own effects; the rows span them in order
substitutes: 0  # how many of the items have cross-price effects on each other
device: cpu     # or gpu, with the cuda extra
