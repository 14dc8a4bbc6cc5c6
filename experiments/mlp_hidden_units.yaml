# @package _global_
# Mechhoud's table 4.4, and the larger inputs of trial 3 in 4.5.3.1.
defaults:
  - override /features: lsp
  - override /model: mlp

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features.order: 12,24,32
      model.hidden: 16,32,64,128,256
