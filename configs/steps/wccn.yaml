wccn:
  _target_: spkrec.steps.WCCN
  shrinkage: null  # 0 to 1; null takes more the smaller the background is
