# @package _global_
# Bytes against EER in the compact system, by states and by Gaussians kept in each.
defaults:
  - password_compact

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.states: 5,10,20
      model.gaussians: 5,20,80
