# @package _global_
# Calibrate the default sampler where it is hardest: small samples, many with rare items.
defaults:
  - override /task: calibration

rows: 100
model:
  intercept_sd: 5.0  # as on users' data, so that rates range from nobody to everybody
