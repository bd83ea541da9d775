slate_size: 5
batch_size: 10
delay: 0
horizon: 200
replicates: 4
seed: 0
task: replay
threads: auto
output_dir: /fixtures/replay_sweep/epsilon-0.05_3f4de3e0b7
plot:
  dpi: 30
  window: 50
data:
  arms: 10
  events: 20000
  seed: 0
  default_slate_size: 5
  kind: simulated
  skew: 8.0
policy:
  epsilon_greedy:
    kind: epsilon_greedy
    epsilon: 0.05
evaluator:
  kind: replay
  default_horizon: auto
history_limit: 20
