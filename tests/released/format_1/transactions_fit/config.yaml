task: choice
seed: 0
threads: auto
output_dir: /fixtures/transactions_fit
plot:
  dpi: 30
  window: 50
data:
  kind: transactions
  folder: /fixtures
  path: lines.csv
  customer: customer
  time: time
  item: item
  quantity: quantity
  sales: sales
  products: null
  level: null
  items: 2
  customers: null
  features: []
  categorical: []
  history:
  - log_recency
  - recent_visits
  - purchase_share
  period: week
  time_format: null
  last_day: null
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
