# @package _global_
# Bias, coverage and usable horizon of the evaluators under skewed loggers, on 1,000 logs per world.
defaults:
  - override /task: audit

worlds: [uniform, popular_arms_better, popular_arms_worse]
evaluators: [replay, queue, classic, bootstrap]
off_policy: false
logs: 1000
online_replicates: 10000
