_target_: spkrec.data.Channel
sample_rate: 8000
low_hz: 300
high_hz: 3400
snr_db: null  # white noise on the tests
noisy_enrolment: false  # on every split
