# The size of the published weights, to be trained anew. steps=pretrained has those weights.
_target_: spkrec.networks.CAMPlusPlus
size: 192  # of an embedding
planes: 32  # channels of the convolutions over time and frequency
channels: 128  # that enter the first dense block
growth: 32  # channels that each dense layer adds
depths: [12, 24, 16]  # layers in each dense block
