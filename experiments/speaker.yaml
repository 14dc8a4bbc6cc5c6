# @package _global_
# The recommended set-up for speech of any text: supervectors and two GMM-UBMs, each compensated for the
# channel, fused and S-normalised.
defaults:
  - /features@streams.lpcc: lpcc
  - override /features: mfcc
  - override /model: _fusion

features: {order: 19, filters: 32, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}
streams:
  lpcc: {order: 20, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 50.0}

steps:
  supervector_channel: {_target_: spkrec.steps.Compensation, strength: 0.55, output: supervector}
  supervector: {_target_: spkrec.steps.Supervector, stream: supervector}
  lpcc_channel: {_target_: spkrec.steps.Compensation, strength: 0.6, stream: lpcc}
  mfcc_channel: {_target_: spkrec.steps.Compensation, strength: 0.8}

model:
  # Cosine scores vary 8 times less than the ratios, so weight 16 gives that member half of the sum.
  weights: {cosine: 16.0, lpcc: 1.0, mfcc: 1.0}
  members:
    cosine: {_target_: spkrec.models.Cosine, stream: supervector}
    lpcc: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0, stream: lpcc}
    mfcc: {_target_: spkrec.models.GMMUBM, components: 128, relevance: 4.0}

normalization: {method: s, top: 100, min_cohort: 50}  # a small cohort makes thresholds stricter, not better
decision: {margin: 70.0}  # a few alike voices score far above the other impostors
metric: eer
