# @package _global_
# Measure the bias and coverage of each evaluator and estimator in simulated worlds.
defaults:
  - /policy: [random, epsilon_greedy, ucb1, thompson, lin_ucb]
  - _self_

task: audit
worlds: all # or a list, such as [users,drift]
evaluators: [replay, queue, classic, bootstrap, model_based]
off_policy: true # also audit the off-policy estimators, on the uniform target
reward_model: linear # or auto, which takes several times as long
logs: 100 # drawn from each world
replicates: 10 # on each log
online_replicates: 2000 # online runs behind each true value
events: 20000 # in each log
batch_size: 10
delay: 0

# The worlds uniform, popular_arms_better and popular_arms_worse have their own sizes.
arms: 20
rarest: 100 # events of the rarest arm
skew: 20 # events of the commonest arm per event of the rarest
slate_size: 5
horizon: 400
