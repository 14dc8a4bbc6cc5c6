checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: null  # a curve, to keep the best epoch of its stage; null keeps the last of every stage
  mode: min
