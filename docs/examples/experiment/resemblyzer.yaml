# @package _global_
defaults:
  - override /features: embedding
  - override /model: cosine

features:
  network: {_target_: voice_encoder.VoiceEncoder}
