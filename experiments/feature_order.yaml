# @package _global_
# Mechhoud's table 4.2: the number of coefficients, for each front end.
defaults:
  - override /model: vq

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: lpcc,lsp,mfcc
      features.order: 4,8,12,16,20,24,28,32,40
