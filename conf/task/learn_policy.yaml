# @package _global_
# Learn a policy from a log, and value it on held-out events.
defaults:
  - /data: simulated_contextual
  - _self_

task: learn_policy
learner: flexible # the arm with the highest predicted reward; or tree, which people can read
max_depth: 3 # of the tree, from 1 to 5
holdout: 0.3 # share of users, or of events, kept for the valuation
reward_model: auto # a logit link, splines and boosted trees where they help; or linear
apply_to: null # a table of new rows for actions.csv, instead of the log's
