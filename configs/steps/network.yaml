network:
  _target_: spkrec.steps.Network
  network: ${network}
  loss: ${loss}
  epochs: 10
  batch_size: 64
  crop_seconds: 2.0
  learning_rate: 0.001
