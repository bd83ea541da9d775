# @package _global_
# Compare bandit policies on a log of events.
defaults:
  - /data: simulated
  - /policy: [random, epsilon_greedy, ucb1, bayes_ucb, thompson]
  - /evaluator: replay
  - _self_

task: replay
slate_size: ${data.default_slate_size} # distinct arms offered at a time
batch_size: 10 # events between updates of the policy
delay: 0 # further events that pass before a reward is known
horizon: ${evaluator.default_horizon} # matches to score: a number, auto or all
replicates: 20 # one gives no interval
reward_model: auto # of evaluator=model_based: auto or linear
history_limit: 100000 # matches of each policy that history.csv keeps
