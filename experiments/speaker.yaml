# @package _global_
# The recommended set-up for speech of any text: three supervectors, an i-vector and a GMM-UBM, each on its own
# cepstra, fused and S-normalised.
defaults:
  - /features@streams.lpcc: lpcc
  - /features@streams.mfcc: mfcc
  - /features@streams.brief: mfcc
  - /features@streams.ivector: mfcc
  - override /features: gammachirp
  - override /model: _fusion

features: {order: 30, filters: 48, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 50.0}
streams:
  lpcc: {order: 20, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 50.0}
  mfcc: {order: 19, filters: 32, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}
  # Frames this short see single pitch periods, and so err on other takes than the long ones.
  brief: {order: 22, filters: 28, deltas: 1, window: hann, frame_seconds: 0.012, hop_seconds: 0.006, silence_db: 45.0}
  ivector: {order: 20, filters: 40, deltas: 1, window: hann, frame_seconds: 0.025, silence_db: 45.0}

steps:
  gammachirp_channel: {_target_: spkrec.steps.Compensation, strength: 0.5}
  gammachirp: {_target_: spkrec.steps.Supervector, components: 128, iterations: 5}
  lpcc_channel: {_target_: spkrec.steps.Compensation, strength: 0.6, stream: lpcc}
  lpcc: {_target_: spkrec.steps.Supervector, components: 128, iterations: 5, coarse: 20, temperature: 1.0, stream: lpcc}
  brief_channel: {_target_: spkrec.steps.Compensation, strength: 0.35, stream: brief}
  brief: {_target_: spkrec.steps.Supervector, components: 128, iterations: 5, stream: brief}
  ivector:
    {_target_: spkrec.steps.IVector, size: 150, passes: 4, components: 128, iterations: 5, coarse: 10, stream: ivector}
  ivector_length: {_target_: spkrec.steps.LengthNorm, stream: ivector}
  ivector_offset: {_target_: spkrec.steps.SpeakerOffset, min_speakers: 100, stream: ivector}
  mfcc_channel: {_target_: spkrec.steps.Compensation, strength: 0.85, stream: mfcc}

model:
  # Likelihood ratios vary about 7 times as much as cosines, hence the small weight.
  weights: {gammachirp: 7.0, lpcc: 6.0, brief: 3.0, ivector: 3.0, mfcc: 1.2}
  members:
    gammachirp: {_target_: spkrec.models.Cosine}
    lpcc: {_target_: spkrec.models.Cosine, stream: lpcc}
    brief: {_target_: spkrec.models.Cosine, stream: brief}
    ivector: {_target_: spkrec.models.Cosine, stream: ivector}
    mfcc: {_target_: spkrec.models.GMMUBM, components: 128, iterations: 5, relevance: 4.0, stream: mfcc}

# A small cohort makes thresholds stricter, not better.
normalization: {method: s, symmetric: true, cohort_size: 600, top: 250, min_cohort: 50}
decision:
  margin: 70.0  # a few alike voices score far above the other impostors
  own_weight: 0.9
  own_floor: 7.5
  own_ceiling: 25.0
metric: eer
