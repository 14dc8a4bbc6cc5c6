path: null  # a manifest, a folder per speaker or a Kaldi data folder; null is the synthetic corpus
trials: null  # a VoxCeleb or Kaldi trial list
background: null  # a folder or manifest, all of which is the background
min_background_seconds: 0.0  # shorter recordings are left out of the background
columns: null  # names a manifest's columns in order, or renames some as old=new
test_fraction: 0.3  # where the corpus gives no split
allow_overlap: false  # true allows a test whose audio is also in another split

# The synthetic corpus
speakers: 20
background_speakers: 20
takes: 10  # for each speaker, or each speaker and phrase
seconds: 2.0  # of each take
phrases: 0  # passwords that everyone says
video: false
