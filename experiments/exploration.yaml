# @package _global_
# Sweep: how much should epsilon-greedy explore?
defaults:
  - override /policy: epsilon_greedy

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      policy.epsilon_greedy.epsilon: 0.01,0.03,0.1,0.2,0.3,0.5
