# @package _global_
# Spoken passwords: the published CAM++ weights for the voice, and experiment=password's HMM for the words.
defaults:
  - /features@streams.fbank: fbank
  - override /features: mfcc
  - override /model: _fusion

features: {order: 32, filters: 48, energy: true, deltas: 1, normalize: mean, silence_db: 25.0, trim_ends_only: true}
streams:
  fbank: {sample_rate: 16000}

steps:
  pretrained: {_target_: spkrec.steps.Pretrained, stream: fbank}
  centre: {_target_: spkrec.steps.PCA, stream: fbank}

model:
  # The HMM's scores vary 26 times as much as cosines, so weight 18 gives the voice two fifths of the sum.
  weights: {words: 1.0, voice: 18.0}
  members:
    words:
      _target_: spkrec.models.Password
      up_to: hmm
      components: 128
      adaptation: map
      states: 4
      gaussians: 32
      state_relevance: 1.0
      voice_discount: 1.3
      speaker_gate: ${decision.speaker_gate}
    voice: {_target_: spkrec.models.Cosine, stream: fbank}

data: {speakers: 8, background_speakers: 8, phrases: 3, takes: 5, seconds: 1.2}  # the synthetic corpus
metric: eer
