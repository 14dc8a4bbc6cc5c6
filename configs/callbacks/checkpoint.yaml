checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: null  # a curve's name keeps the best epoch of that curve's stage; null keeps every stage's last
  mode: min
