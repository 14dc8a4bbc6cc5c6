# @package _global_
# A front-end projection trained by gradient through MAP and scoring; 0 epochs is the identity.
defaults:
  - override /features: mfcc
  - override /model: projected

features: {order: 19, deltas: 1}
metric: eer
decision: {false_accept: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.epochs: 0,5,20
