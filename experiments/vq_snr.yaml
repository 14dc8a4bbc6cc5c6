# @package _global_
# Mechhoud's table 4.3: VQ through the telephone channel, with clean or matched enrolment.
defaults:
  - override /features: lsp
  - override /model: vq
  - override /channel: telephone

decision: {false_accept: null}
figures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      channel.noisy_enrolment: false,true
      channel.snr_db: range(10,101,10)
