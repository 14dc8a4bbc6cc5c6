path: null  # a manifest, a folder per speaker or a Kaldi data folder; null is the synthetic corpus
trials: null  # a VoxCeleb or Kaldi trial list
test_fraction: 0.3  # where the corpus gives no split
allow_overlap: false  # of tests with training recordings

# The synthetic corpus
speakers: 20
background_speakers: 20
takes: 10
seconds: 2.0
phrases: 0
video: false
