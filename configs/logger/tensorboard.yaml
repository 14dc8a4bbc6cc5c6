tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: ""  # an empty name and version put the curves in the job's own folder
  version: ""
  default_hp_metric: false
  flush_secs: 1
  filename_suffix: .curves
