# @package _global_
# The published set-up: a random policy on ml-25m, with no correction for skew.
defaults:
  - override /task: replay
  - override /data: movielens
  - override /policy: [random]
  - override /evaluator: classic

data:
  release: ml-25m
  min_ratings: 1500
slate_size: 5
batch_size: 10
