# @package _global_
# Trials 4 and 5 of Mechhoud 4.5.3.1: two hidden layers, and one network for all speakers.
defaults:
  - override /features: lsp
  - override /model: mlp

features: {order: 24}
decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.layers: 1,2
      model.single_network: false,true
