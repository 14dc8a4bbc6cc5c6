tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: ""  # with the next, this puts the curves in the job's own folder
  version: ""
  default_hp_metric: false
  flush_secs: 1
  filename_suffix: .curves
