_target_: spkrec.models.DTW
