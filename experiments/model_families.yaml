# @package _global_
# Every model that Mechhoud describes or proposes, on the thesis's best front end and its proposed one.
defaults:
  - override /features: lsp

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: lsp,gammachirp
      model: vq,gmm,hmm,dtw,anchor,pnn,mlp,gmm_mlp
