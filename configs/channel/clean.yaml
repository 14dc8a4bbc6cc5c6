_target_: spkrec.data.Channel
sample_rate: 16000
low_hz: null
high_hz: null
snr_db: null  # white noise on the tests
noisy_enrolment: false  # on every split
