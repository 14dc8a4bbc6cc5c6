# @package _global_
# The recommended password system with video: the lips must follow the sound.
defaults:
  - /features@streams.motion: motion
  - password

model: {up_to: synchrony}
data: {video: true}
