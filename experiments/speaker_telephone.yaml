# @package _global_
# The recommended set-up for noisy telephone speech: two GMM-UBMs, trained on noisy copies of the clean takes.
defaults:
  - /features@streams.lfcc: lfcc
  - override /channel: telephone
  - override /features: mfcc
  - override /model: _fusion

features:
  {order: 16, filters: 24, low_hz: 250.0, high_hz: 3500.0, frame_seconds: 0.03, deltas: 1, energy: true, pitch: true}
streams:
  lfcc: {order: 18, filters: 26, low_hz: 250.0, high_hz: 3500.0, frame_seconds: 0.03, deltas: 1}

model:
  members:
    mfcc: {_target_: spkrec.models.GMMUBM, components: 256, iterations: 5}
    lfcc: {_target_: spkrec.models.GMMUBM, components: 256, iterations: 5, stream: lfcc}

augment: {snr_db: [5, 10, 15, 20, 30]}

# Only a large cohort of many channels, such as the shipped one, is used: a clean one misleads it in noise.
normalization: {method: s, symmetric: true, cohort_size: 300, top: 150, min_cohort: 280}
decision: {own_weight: 2.5, own_floor: 5.0, own_ceiling: 20.0}
