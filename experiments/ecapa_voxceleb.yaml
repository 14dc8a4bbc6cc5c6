# @package _global_
# ECAPA-TDNN at its smaller published size, for VoxCeleb and a GPU. It has not been run at that scale.
# Add augment.noise=FOLDER and augment.rooms=FOLDER, as the published recipe does with MUSAN and impulse responses.
defaults:
  - override /features: fbank
  - override /augment: training
  - override /steps: network
  - override /network: ecapa
  - override /loss: margin
  - override /model: cosine

steps:
  network: {epochs: 10, batch_size: 128, weight_decay: 0.01, time_mask: 0.025, band_mask: 0.125, workers: 8}
normalization: {method: s, top: 300, cohort_size: 6000, min_cohort: 50, symmetric: true}
metric: eer
