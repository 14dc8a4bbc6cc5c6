# @package _global_
# The recommended set-up for speech of any text.
defaults:
  - override /features: mfcc
  - override /model: gmm_ubm

features: {order: 19, deltas: 1}
