# @package _global_
# The GMM-UBM by number of components.
defaults:
  - ubm_baseline

decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.components: 16,32,64,128,256,512
