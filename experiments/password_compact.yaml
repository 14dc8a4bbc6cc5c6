# @package _global_
# Larcher's system as written: 512 × 13 UBM, LIAMAP, 20 states of 20 Gaussians, and video tables.
defaults:
  - /features@streams.motion: motion
  - override /features: mfcc
  - override /model: password

features: {order: 13, filters: 40, silence_db: 25.0, trim_ends_only: true}
streams:
  motion: {region: frame, subpixel: false, remove_head: false}
data: {speakers: 8, background_speakers: 8, phrases: 3, takes: 5, seconds: 1.2, video: true}  # the synthetic corpus
metric: eer
