"""The x-vector network (D. Snyder and others, 2018)."""

from torch import Tensor, nn

from spkrec.functional.padding import zero_padding
from spkrec.networks.layers import FrameNorm, Padding, TimeDelay, check_sizes, mean_and_deviation


class XVector(nn.Module):
    """Five time-delay layers, the mean and deviation of the last over time, and a linear layer.

    The defaults are the published size. A `stride` above 1 thins the frames in the first layer,
    and divides the cost.

    >>> import torch
    >>> network = XVector(inputs=24, channels=32, pooled=64, size=16).eval()
    >>> tuple(network(torch.randn(2, 100, 24), torch.tensor([100, 60])).shape)
    (2, 16)
    """

    def __init__(
        self, inputs: int, channels: int = 512, pooled: int = 1500, size: int = 512, stride: int = 1
    ):
        super().__init__()
        check_sizes(self, inputs=inputs, channels=channels, pooled=pooled, size=size, stride=stride)
        self.stride = stride
        self.input_norm = FrameNorm(inputs, affine=False)
        self.layers = nn.ModuleList(
            [
                TimeDelay(inputs, channels, width=5, stride=stride),
                TimeDelay(channels, channels, width=3, dilation=2),
                TimeDelay(channels, channels, width=3, dilation=3),
                TimeDelay(channels, channels),
                TimeDelay(channels, pooled),
            ]
        )
        self.embedding = nn.Sequential(nn.BatchNorm1d(2 * pooled), nn.Linear(2 * pooled, size))

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        padding = Padding(lengths, frames.shape[1]).strided(self.stride)
        hidden = zero_padding(self.input_norm(frames), lengths)
        for layer in self.layers:
            hidden = layer(hidden, padding)
        return self.embedding(mean_and_deviation(hidden, padding.shares()))
