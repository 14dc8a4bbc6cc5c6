# @package _global_
# The recommended set-up for speech of any text: supervectors and two GMM-UBMs, each compensated for the
# channel, fused and S-normalised.
defaults:
  - /features@streams.lpcc: lpcc
  - override /features: mfcc
  - override /model: fusion

features: {order: 19, filters: 32, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}
streams:
  lpcc: {order: 20, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 50.0}

model:
  weights: [16.0, 1.0, 1.0]  # cosines spread an eighth as far as ratios, so the first counts for half
  members:
    - _target_: spkrec.models.Compensated
      strength: 0.55
      model: {_target_: spkrec.models.Supervector, deltas: "${features.deltas}"}
    - _target_: spkrec.models.Compensated
      strength: 0.6
      model: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0, stream: lpcc}
    - _target_: spkrec.models.Compensated
      strength: 0.8
      model: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0}

normalization: {method: s, top: 100, min_cohort: 50}  # a small cohort makes thresholds stricter, not better
decision: {margin: 70.0}  # a few alike voices score far above the other impostors
metric: eer
