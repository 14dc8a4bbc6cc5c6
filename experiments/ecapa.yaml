# @package _global_
# A narrow ECAPA-TDNN at half the frame rate, sized for two cores and some 15 hours of speech.
defaults:
  - override /features: fbank
  - override /steps: network
  - override /network: ecapa
  - override /loss: margin
  - override /model: cosine

features: {filters: 48, silence_db: 40.0, normalize: none}
network: {channels: 128, pooled: 256, size: 128, scale: 4, bottleneck: 64, stride: 2}
steps:
  network: {epochs: 4, batch_size: 64, crop_seconds: 1.0, learning_rate: 0.004}
normalization: {method: s, top: 50, cohort_size: 1000, min_cohort: 50, symmetric: true}
metric: eer
