_target_: spkrec.data.Channel
sample_rate: 16000
low_hz: null
high_hz: null
snr_db: null  # adds noise to the tests, at this signal-to-noise ratio
snr_spread_db: 0.0  # each take's ratio is drawn within this of snr_db
noise: null  # a folder of noises; null is white noise
rooms: null  # a folder of impulse responses, for the tests
speed: 1.0  # of the tests
noisy_enrolment: false  # true puts every split through the noise, rooms and speed
