# @package _global_
# A narrow x-vector network, trained as experiment=ecapa is.
defaults:
  - override /features: fbank
  - override /steps: network
  - override /network: xvector
  - override /loss: margin
  - override /model: cosine

features: {filters: 48, silence_db: 40.0, normalize: none}
network: {channels: 192, pooled: 384, size: 128, stride: 2}
steps:
  network: {epochs: 4, batch_size: 64, crop_seconds: 1.0, learning_rate: 0.004}
normalization: {method: s, top: 50, cohort_size: 1000, min_cohort: 50, symmetric: true}
metric: eer
