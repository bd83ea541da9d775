# @package _global_
# Every evaluator and off-policy estimator in every simulated world, on 400 logs per world.
defaults:
  - override /task: audit

logs: 400
reward_model: auto
