_target_: spkrec.features.Fbank
sample_rate: ${channel.sample_rate}
filters: 80
low_hz: 20.0
high_hz: null
level_db: -20.0  # every recording is brought to this speech level; null leaves it, as Kaldi does
frame_seconds: 0.025
hop_seconds: 0.01
window: povey  # povey, hamming, hann, blackman or rectangular
preemphasis: 0.97
silence_db: null  # null keeps every frame
trim_ends_only: false
energy: false
pitch: false
deltas: 0  # 0, 1 or 2
normalize: mean  # none, mean or mean_variance
