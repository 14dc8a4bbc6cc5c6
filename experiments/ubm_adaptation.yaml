# @package _global_
# The GMM-UBM by method of adaptation.
defaults:
  - ubm_baseline

decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.adaptation: map,mllr,liamap
