_target_: spkrec.models.SpeakerGMM
components: 16
covariance: diagonal  # diagonal, full or shared
iterations: 10
variance_floor: 0.01
