# @package _global_
# Mechhoud's table 4.1: the size of the codebook, for each front end.
defaults:
  - override /model: vq

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: lpcc,lsp,mfcc
      model.codes: 1,2,4,8,16,32,64,128
