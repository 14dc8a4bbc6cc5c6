# @package _global_
# Spoken passwords: the published CAM++ weights for the voice, and experiment=password's HMM for the words.
defaults:
  - /features@streams.fbank: fbank
  - override /features: mfcc
  - override /model: _fusion

features: {order: 32, filters: 48, energy: true, deltas: 1, silence_db: 25.0, trim_ends_only: true}
streams:
  fbank: {sample_rate: 16000}

steps:
  channel: {_target_: spkrec.steps.Compensation, components: 1, strength: 0.6}
  pretrained: {_target_: spkrec.steps.Pretrained, stream: fbank}
  centre: {_target_: spkrec.steps.PCA, stream: fbank}

model:
  # The HMM's scores vary about 45 times as much as cosines, so weight 24 gives the voice a third of the sum.
  weights: {words: 1.0, voice: 24.0}
  members:
    words:
      _target_: spkrec.models.Password
      up_to: hmm
      components: 128
      adaptation: map
      states: 4
      gaussians: 32
      state_relevance: 1.0
      cosine_weight: 45.0
      voice_discount: 2.0
      speaker_gate: ${decision.speaker_gate}
    voice: {_target_: spkrec.models.Cosine, stream: fbank}

data: {speakers: 8, background_speakers: 8, phrases: 3, takes: 5, seconds: 1.2}  # the synthetic corpus
metric: eer
