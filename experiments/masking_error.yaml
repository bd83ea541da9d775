# @package _global_
# Sweep: the choice model's error against sample size and visit rate, masked and unmasked.
defaults:
  - override /task: choice
  - override /data: simulated_choice

data:
  items: 3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.rows: 300,3000,30000
      data.visit_rate: 0.2,0.5,0.9
      model.masked: true,false
      seed: range(5)
