# @package _global_
# Mechhoud's table 4.5: a PNN on raw frames, by seconds of enrolment.
defaults:
  - override /features: lsp
  - override /model: pnn

model: {codes: null}
decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.max_seconds: 5,10,15
