lda:
  _target_: spkrec.steps.LDA
  size: null  # null keeps every axis
  shrinkage: null  # 0 to 1; null chooses it, higher for a smaller background
