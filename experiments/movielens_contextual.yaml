# @package _global_
# Do users' genre tastes help? Contextual against context-free policies on ml-1m.
defaults:
  - override /task: replay
  - override /data: movielens
  - override /policy: [random, epsilon_greedy, thompson, lin_ucb, lin_thompson, hybrid_lin_ucb]

data:
  release: ml-1m
replicates: 10
