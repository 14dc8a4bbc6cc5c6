# @package _global_
# Trials 2 and 3 of Mechhoud 4.5.3.2: a PNN on VQ codes, with fewer codes and more coefficients.
defaults:
  - override /features: lsp
  - override /model: pnn

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features.order: 12,24,32
      model.codes: 8,16,32
