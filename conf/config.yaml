defaults:
  - _self_
  - plot: default
  - task: replay
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
threads: auto # the count changes no number
output_dir: null # a new directory under outputs/

# The runner creates run directories and logs, so Hydra writes nothing of its own.
hydra:
  output_subdir: null
  sweep:
    subdir: .
