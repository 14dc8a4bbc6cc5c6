# @package _global_
# The recommended set-up for speech of any text: three GMM-UBMs, fused and S-normalised.
# The compensated ones hold across microphones and rooms; the plain one keeps a voice's overall colour.
defaults:
  - /features@streams.lpcc: lpcc
  - override /features: mfcc
  - override /model: fusion

features: {order: 19, filters: 32, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}
streams:
  lpcc: {order: 20, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 50.0}

model:
  weights: [4.0, 2.0, 1.0]
  members:
    - _target_: spkrec.models.Compensated
      strength: 1.0
      model: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0}
    - _target_: spkrec.models.Compensated
      strength: 0.6
      model: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0, stream: lpcc}
    - {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0}

normalization: {method: s, min_cohort: 50}  # a small cohort makes thresholds stricter, not better
metric: eer
