# @package _global_
# The recommended password system for audio: MAP at both levels, a supervector, and a twin for noisy takes.
defaults:
  - /features@streams.energy: energy
  - override /features: mfcc
  - override /model: password

features: {order: 32, filters: 48, energy: true, deltas: 1, silence_db: 25.0, trim_ends_only: true}
steps:
  # A word's mean frame is partly the microphone, and partly the word and the voice.
  channel: {_target_: spkrec.steps.Compensation, components: 1, strength: 0.6}
augment: {snr_db: [15.0, 0.0]}
model:
  up_to: hmm
  components: 128
  adaptation: map
  states: 4
  gaussians: 32
  state_relevance: 1.0
  noisy_twin: true
  cosine_weight: 45.0
  voice_discount: 2.0
data: {speakers: 8, background_speakers: 8, phrases: 3, takes: 5, seconds: 1.2}  # the synthetic corpus
metric: eer
