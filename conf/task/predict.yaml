# @package _global_
# Score new rows with a finished choice fit, or ask it a what-if.
defaults:
  - /what_if: default
  - _self_

task: predict
fit: ??? # the run directory of task=choice
data:
  path: null # a table with the fit's features; null is the next period of a fit to transactions
  sheet: null # of a workbook; null is the only one
  decimal: auto # the decimal mark: point or comma
  encoding: auto # of a text file
draws: 1000 # posterior draws behind each probability
