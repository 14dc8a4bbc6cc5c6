_target_: spkrec.models.VQ
codes: 32
iterations: 20
tolerance: 0.001
