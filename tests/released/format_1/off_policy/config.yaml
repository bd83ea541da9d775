task: off_policy
seed: 0
threads: auto
output_dir: /fixtures/off_policy
plot:
  dpi: 30
  window: 50
data:
  default_slate_size: 1
  order: shuffle
  kind: log
  path: /fixtures/log.csv
  arm: arm
  reward: reward
  propensity: propensity
  logging: unknown
  context: []
  categorical: []
  time: null
  time_format: null
  min_events: 1
target:
  kind: uniform
regression: true
