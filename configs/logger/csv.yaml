csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: ""  # with the next, this puts metrics.csv in the job's own folder
  version: ""
