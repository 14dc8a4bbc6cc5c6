# Trains a speaker network. Choose network= and loss= too, as in network=ecapa loss=margin.
network:
  _target_: spkrec.steps.Network
  network: ${network}
  loss: ${loss}
  epochs: 10  # each has as many crops as cover the background once
  batch_size: 64  # on each rank
  crop_seconds: 2.0
  learning_rate: 0.001  # at the peak of its schedule
  weight_decay: 0.05
  time_mask: 0.0  # the largest share of a crop's frames that is hidden
  band_mask: 0.0  # the largest share of its bands that is hidden
  colour: 0.0  # the strength of a random filter on each crop of log bands
  validation_speakers: 50  # held out of training, but never more than a tenth
  workers: 0  # processes that read crops, on each rank
