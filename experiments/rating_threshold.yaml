# @package _global_
# Sweep: does the ranking depend on which MovieLens rating counts as a like?
defaults:
  - override /data: movielens

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.threshold: 3,3.5,4,4.5,5
