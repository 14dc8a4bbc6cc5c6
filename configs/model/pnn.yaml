_target_: spkrec.models.PNN
codes: 32  # null keeps the raw frames
max_seconds: null  # of enrolment speech for each speaker; null is all
spread: 0.45  # the kernels' width, as a share of the stored patterns' standard deviation
output: votes  # or log_posterior
