pca:
  _target_: spkrec.steps.PCA
  size: null  # null keeps every axis
