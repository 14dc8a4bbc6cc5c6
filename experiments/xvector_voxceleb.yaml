# @package _global_
# X-vectors at their published size, with LDA and PLDA, for VoxCeleb and a GPU. It has not been run at that scale.
# Add augment.noise=FOLDER and augment.rooms=FOLDER, as the published recipe does with MUSAN and impulse responses.
defaults:
  - override /features: fbank
  - override /steps: network
  - override /network: xvector
  - override /loss: softmax
  - override /model: plda

features: {filters: 24, silence_db: 40.0}
augment: {enrolment: false}
steps:
  network: {epochs: 6, batch_size: 128, crop_seconds: 3.0, weight_decay: 0.01, workers: 8}
  lda: {_target_: spkrec.steps.LDA, size: 150}
  length_norm: {_target_: spkrec.steps.LengthNorm}
metric: eer
