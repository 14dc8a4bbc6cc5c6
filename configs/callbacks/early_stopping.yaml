early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ???  # a curve, such as network_gradient/loss
  mode: min
  patience: 3
