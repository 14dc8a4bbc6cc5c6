# The published size. experiment=xvector has one for two cores.
_target_: spkrec.networks.XVector
channels: 512
pooled: 1500  # channels of the last layer, whose statistics are pooled
size: 512  # of an embedding
stride: 1  # the first layer keeps one frame in so many
