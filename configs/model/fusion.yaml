# The weighted mean of several models' scores, each standardised against the cohort.
_target_: spkrec.models.Fusion
weights: null  # equal
members:
  gmm_ubm:
    _target_: spkrec.scoring.Normalized
    model: {_target_: spkrec.models.GMMUBM}
  vq:
    _target_: spkrec.scoring.Normalized
    model: {_target_: spkrec.models.VQ}
