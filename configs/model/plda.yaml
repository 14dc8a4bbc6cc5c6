_target_: spkrec.models.PLDA
iterations: 10
shrinkage: null  # 0 to 1; null takes more the smaller the background is
