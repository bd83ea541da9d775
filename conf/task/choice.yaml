# @package _global_
# Fit the choice model: who visits, and what they then buy.
defaults:
  - /data: reference
  - /model: default
  - /sampler: fast
  - /checks: default
  - /what_if: default
  - _self_

task: choice
device: cpu # or gpu
refit: true # report a fit of all rows; false reports the one without the held-out rows
