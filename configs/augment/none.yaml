# Copies of the enrolment and background takes, made on the fly.
_target_: spkrec.data.Augmentation
snr_db: []  # a noisy copy at each of these ratios
noise: null  # a folder of noises, in place of white noise; with no snr_db, one copy at 5 to 20 dB
rooms: null  # a folder of impulse responses, for a reverberant copy
telephone: false
speeds: []  # of the background only; each speed counts as a new speaker
enrolment: true  # false copies only the background
