task: choice
seed: 0
threads: auto
output_dir: /fixtures/table_fit
plot:
  dpi: 30
  window: 50
data:
  kind: table
  path: /fixtures/shop.csv
  visit: came
  items:
  - milk
  - tea
  features:
  - age
  - region
  categorical: []
  numeric: []
  prices: price_*
  covariates: null
  available: null
  group: auto
  time: week
  time_format: null
  holdout: 0.2
model:
  masked: true
  slope_sd: 1.0
  intercept_sd: auto
  pool_items: false
  pool_groups: auto
sampler:
  kind: fast
  chains: 2
  draws: 400
  warmup: 200
checks:
  rows: 10000
  draws: 100
device: cpu
refit: true
what_if:
  feature: null
  add: null
  multiply: null
  set: null
  items: []
  randomised: false
