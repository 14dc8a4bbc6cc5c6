# @package _global_
# What each part adds: the speaker level alone, the HMM, the video tables, and synchrony.
defaults:
  - password_video

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.up_to: speaker,hmm,video_tables,synchrony
