# @package _global_
# The recommended password system for audio: MAP at both levels, on a rich front end.
defaults:
  - override /features: mfcc
  - override /model: password

features: {order: 32, filters: 48, energy: true, deltas: 1, normalize: mean, silence_db: 25.0, trim_ends_only: true}
model:
  up_to: hmm
  components: 128
  adaptation: map
  states: 4
  gaussians: 32
  state_relevance: 1.0
  voice_discount: 1.3
data: {speakers: 8, background_speakers: 8, phrases: 3, takes: 5, seconds: 1.2}  # the synthetic corpus
metric: eer
