# @package _global_
# The GMM-UBM by score normalisation, on the whole cohort or its 50 closest.
defaults:
  - ubm_baseline

decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      normalization.method: none,z,t,s,cohort
      normalization.top: null,50
