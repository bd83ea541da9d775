# @package _global_
# The masked and the unmasked choice model side by side, on the simulated reference data.
defaults:
  - override /task: compare
  - override /data: reference

variants: [masked, unmasked]
