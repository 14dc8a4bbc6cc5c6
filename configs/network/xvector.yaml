# The published size. experiment=xvector uses a smaller one, for two CPU cores.
_target_: spkrec.networks.XVector
channels: 512
pooled: 1500  # channels of the last layer, whose statistics are pooled
size: 512  # of an embedding
stride: 1  # of the first layer, in frames
