csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: ""  # an empty name and version put metrics.csv in the job's own folder
  version: ""
