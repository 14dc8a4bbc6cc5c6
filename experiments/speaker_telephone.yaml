# @package _global_
# The recommended set-up for noisy telephone speech: two GMM-UBMs, trained on noisy copies of the clean takes.
# There is no Z or S normalisation, whose clean cohort misleads it in noise.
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
