# @package _global_
# Mechhoud's table 4.6: MLP and PNN through the telephone channel, with clean or matched enrolment.
defaults:
  - override /features: lsp
  - override /channel: telephone

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mlp,pnn
      channel.noisy_enrolment: false,true
      channel.snr_db: 10,20,30,40,50,80,100
