# @package _global_
# The five standard policies on the most rated movies of ml-25m.
defaults:
  - override /task: replay
  - override /data: movielens

data:
  release: ml-25m
  min_ratings: 20000
