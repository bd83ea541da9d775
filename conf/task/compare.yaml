# @package _global_
# Fit several variants of the choice model, and rank them by how well they predict.
defaults:
  - /data: simulated_choice
  - /model: default
  - /sampler: fast
  - /checks: default
  - _self_

task: compare
device: cpu # or gpu
variants: [unpooled, pooled] # which of those below to fit
variant: # each changes `model` settings; add yours as in +variant.lean.without=[x0]
  default: {}
  masked: {masked: true}
  unmasked: {masked: false}
  unpooled: {pool_items: false, pool_groups: false}
  pooled_items: {pool_items: true, pool_groups: false}
  pooled_groups: {pool_items: false, pool_groups: true}
  pooled: {pool_items: true, pool_groups: auto}
