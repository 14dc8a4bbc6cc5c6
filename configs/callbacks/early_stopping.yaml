early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ???  # a curve's name, such as network_gradient/loss
  mode: min
  patience: 3
