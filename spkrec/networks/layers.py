"""Layers on frames (B, T, C). With channels last, a CPU convolves without reordering its input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spkrec.errors import InputError
from spkrec.functional.padding import length_mask

VARIANCE_FLOOR = 1e-10  # keeps the gradient of a constant channel's deviation finite


def check_sizes(network: nn.Module, **sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise InputError(
                f"{type(network).__name__} cannot take {name}={size!r}: give a whole number from 1 up"
            )


def with_plain_gradient(weight: Tensor) -> Tensor:
    """The same weight, through views that give its gradient ordinary strides.

    A channels-last convolution leaves odd strides on the gradient's axes of size 1, and DDP warns of them.
    """
    return weight.flatten().view(weight.shape)


class Padding:
    """Where the padding of a batch lies. Convolutions must read zeros there, as they do past the ends."""

    def __init__(self, lengths: Tensor, size: int):
        self.lengths, self.size = lengths, size
        self.real = length_mask(lengths, size)  # (B, T)
        self.rows, self.times = (~self.real).nonzero(as_tuple=True)

    def fill(self, values: Tensor, value: float = 0.0) -> Tensor:
        """Set the padding of values (B, T, ...) in place. Only the padded frames are visited."""
        if len(self.rows):
            values[self.rows, self.times] = value
        return values

    def strided(self, stride: int) -> "Padding":
        """The padding after a convolution that keeps every `stride`th frame."""
        return Padding((self.lengths + stride - 1) // stride, (self.size + stride - 1) // stride)

    def shares(self) -> Tensor:
        """(B, T, 1): the weight of each frame in its recording's mean."""
        return (self.real / self.lengths.clamp(min=1)[:, None])[..., None]


class TimeConvolution(nn.Conv1d):
    """(B, T, inputs) -> (B, ⌈T / stride⌉, outputs), over an odd number of frames centred on each."""

    def __init__(
        self, inputs: int, outputs: int, width: int = 1, dilation: int = 1, stride: int = 1, bias: bool = True
    ):
        super().__init__(inputs, outputs, width, stride, dilation * (width // 2), dilation, bias=bias)

    def forward(self, frames: Tensor) -> Tensor:
        # This is a 2-D convolution of height 1. Dilating that axis changes no value, but makes torch use
        # oneDNN for a width of 1 too, which is twice as fast as its matrix product on AMD processors.
        stride, padding, dilation = (1, *self.stride), (0, int(self.padding[0])), (2, *self.dilation)
        kernel = with_plain_gradient(self.weight).unsqueeze(2)
        image = F.conv2d(frames[:, None].permute(0, 3, 1, 2), kernel, self.bias, stride, padding, dilation)
        return image.permute(0, 2, 3, 1).squeeze(1)


class FrameNorm(nn.BatchNorm1d):
    """Batch normalisation of frames (B, T, C). Training counts padding too: use crops of one length."""

    def forward(self, frames: Tensor) -> Tensor:
        return super().forward(frames.flatten(0, 1)).view_as(frames)


class TimeDelay(nn.Module):
    """A convolution over time, ReLU and batch normalisation. The padding of its output is zero."""

    def __init__(self, inputs: int, outputs: int, width: int = 1, dilation: int = 1, stride: int = 1):
        super().__init__()
        self.convolution = TimeConvolution(inputs, outputs, width, dilation, stride)
        self.norm = FrameNorm(outputs)

    def forward(self, frames: Tensor, padding: Padding) -> Tensor:
        """`padding` describes the output frames, after any stride."""
        return padding.fill(self.norm(self.convolution(frames).relu()))


def mean_and_deviation(frames: Tensor, shares: Tensor) -> Tensor:
    """Frames (B, T, C), with shares (B, T, 1 or C) that add up to one over time -> (B, 2 C)."""
    shares = shares.to(frames.dtype)
    mean = (frames * shares).sum(1, keepdim=True)
    centred = frames - mean
    variance = (centred * centred * shares).sum(1)
    return torch.cat([mean[:, 0], variance.float().clamp(min=VARIANCE_FLOOR).sqrt().to(mean.dtype)], 1)
