# @package _global_
# Speech of any text, by the published CAM++ weights. They are downloaded once (28 MB).
defaults:
  - override /features: fbank
  - override /steps: pretrained
  - override /model: cosine

features: {sample_rate: 16000}
# Against the whole cohort, whose scores stay on one scale from one microphone to the next.
normalization: {method: s, symmetric: true, cohort_size: 600, top: null, min_cohort: 50}
metric: eer
