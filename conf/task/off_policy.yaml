# @package _global_
# Estimate and compare the values of fixed policies on a log.
defaults:
  - /data: simulated
  - /target: uniform
  - _self_

task: off_policy
regression: true # false leaves out dm, dr and dr_shrunk
reward_model: auto # a logit link, splines and boosted trees where they help; or linear
reward_predictions: null # or your own, as columns such as 'pred_*' where * is the arm's id
