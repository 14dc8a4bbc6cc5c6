# @package _global_
# Tests in white noise, with the sound alone and with the lips beside it.
defaults:
  - password_video

decision: {false_accept: null}
figures: false
metric: eer_target_wrong

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.up_to: hmm,video_tables
      channel.snr_db: 30,20,10,0
