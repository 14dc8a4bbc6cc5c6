_target_: spkrec.models.PLDA
iterations: 10
shrinkage: null  # 0 to 1; null chooses it, higher for a smaller background
