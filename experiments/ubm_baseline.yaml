# @package _global_
# The textbook GMM-UBM: 19 MFCC with deltas, 256 components, MAP of the means.
defaults:
  - override /features: mfcc
  - override /model: gmm_ubm

features: {order: 19, deltas: 1}
model: {components: 256, relevance: 16.0}
metric: eer
