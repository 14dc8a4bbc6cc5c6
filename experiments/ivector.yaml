# @package _global_
# I-vectors with LDA, length normalisation, PLDA and adaptive S-norm, at a size for two cores.
defaults:
  - override /features: mfcc
  - override /model: plda

data: {min_background_seconds: 1.5}  # single words would teach it how words differ, and not how voices do
features: {order: 20, filters: 40, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}

steps:
  ivector:
    {_target_: spkrec.steps.IVector, size: 150, passes: 4, components: 128, iterations: 5, coarse: 10, seed: "${seed}"}
  lda: {_target_: spkrec.steps.LDA, size: 150, shrinkage: null}
  length_norm: {_target_: spkrec.steps.LengthNorm}

normalization: {method: s, symmetric: true, top: 100, cohort_size: 1000, min_cohort: 50}
metric: eer
