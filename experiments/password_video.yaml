# @package _global_
# The recommended password system with video: the lips must say the password, and follow the sound.
defaults:
  - /features@streams.motion: motion
  - password

streams:
  motion: {shape: true}
model: {up_to: synchrony, states: 16, video_tables: own, video_states: 128, noisy_video_weight: 4.0}
data: {video: true}
