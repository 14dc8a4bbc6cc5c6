# @package _global_
# Trials 1 and 2 of Mechhoud 4.5.3.1: raw frames or codes as impostors, on 5 s or all the speech.
defaults:
  - override /features: lsp
  - override /model: mlp

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.impostors: frames,codes
      model.balanced: false,true
      model.max_seconds: 5,null
