wccn:
  _target_: spkrec.steps.WCCN
  shrinkage: null  # 0 to 1; null chooses it, higher for a smaller background
