# @package _global_
# Sweep: what do wider slates and rarer updates cost?
defaults:
  - override /policy: [epsilon_greedy, thompson]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      slate_size: 1,5,20
      batch_size: 10,1000,10000,100000
