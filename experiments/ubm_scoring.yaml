# @package _global_
# What top-C and linear scoring cost in EER.
defaults:
  - ubm_baseline

decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.scoring: exact,top,linear
