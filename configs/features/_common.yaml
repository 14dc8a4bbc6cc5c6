sample_rate: ${channel.sample_rate}
order: 12
frame_seconds: 0.02
hop_seconds: 0.01
window: hamming  # hamming, hann, blackman or rectangular
preemphasis: 0.95
silence_db: 30.0  # null keeps every frame
trim_ends_only: false
energy: false
pitch: false
deltas: 0  # 0, 1 or 2
normalize: none  # none, mean or mean_variance
