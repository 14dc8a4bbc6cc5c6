# @package _global_
# The GMM-UBM by relevance factor.
defaults:
  - ubm_baseline

decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.relevance: 1,2,4,8,16,32,64
