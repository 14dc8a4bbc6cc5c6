# A GMM-UBM on linearly projected features. The projection is trained through MAP enrolment and scoring.
_target_: spkrec.steps.Projection
components: 32
epochs: 10
batch_size: 64
learning_rate: 0.003
seed: ${seed}
model:
  _target_: spkrec.models.GMMUBM
  components: 256
  relevance: 16.0
