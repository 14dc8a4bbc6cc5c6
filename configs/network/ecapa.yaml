# The smaller published size; the larger has 1024 channels. experiment=ecapa uses a size for two CPU cores.
_target_: spkrec.networks.ECAPA
channels: 512
pooled: 1536  # channels whose statistics are pooled
size: 192  # of an embedding
scale: 8  # groups in a Res2 block
bottleneck: 128  # of the attention and of squeeze-excitation
stride: 1  # of the first layer, in frames
