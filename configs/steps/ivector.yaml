ivector:
  _target_: spkrec.steps.IVector
  size: 100
  passes: 5  # of EM for the total variability matrix
  components: 256
  iterations: 10  # of EM for the UBM
  coarse: null  # a number assigns frames by that many leading coefficients, as supervectors do
  temperature: 1.3
  seed: ${seed}
