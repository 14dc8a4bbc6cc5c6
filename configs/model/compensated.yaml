# A GMM-UBM on features from which each recording's channel offset is removed.
_target_: spkrec.steps.Compensation
components: 64
strength: 0.75  # the share of the offset that is removed
model:
  _target_: spkrec.models.GMMUBM
  components: 256
  relevance: 16.0
