_target_: spkrec.models.PNN
codes: 32  # null keeps the raw frames
max_seconds: null
spread: 0.45
output: votes  # or log_posterior
