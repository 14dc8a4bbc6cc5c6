_target_: spkrec.models.PNN
codes: 32  # null keeps the raw frames
max_seconds: null
spread: 0.25
output: votes  # or log_posterior
