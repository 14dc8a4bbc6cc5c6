"""CAM++ (H. Wang, S. Zheng, Y. Chen, L. Cheng and Q. Chen, 2023)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spkrec.functional.padding import zero_padding
from spkrec.networks.layers import (
    FrameNorm,
    Padding,
    TimeConvolution,
    check_sizes,
    mean_and_deviation,
    with_plain_gradient,
)

SEGMENT_FRAMES = 100  # 2 s, at the rate of the dense layers


def folded(weight: Tensor, norm: nn.modules.batchnorm._BatchNorm) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that equals convolving by `weight`, then eval-mode `norm`."""
    assert norm.running_mean is not None and norm.running_var is not None
    gains = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return weight * gains.view(-1, *[1] * (weight.ndim - 1)), norm.bias - gains * norm.running_mean


class PlaneLayer(nn.Module):
    """A convolution over images (B, C, bands, T) that keeps every `stride`th band, then a batch norm."""

    def __init__(self, inputs: int, outputs: int, width: int = 3, stride: int = 1):
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, width, (stride, 1), width // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, image: Tensor, padding: Padding) -> Tensor:
        weight, stride, margin = self.convolution.weight, self.convolution.stride, self.convolution.padding
        if self.training:
            image = self.norm(F.conv2d(image, with_plain_gradient(weight), None, stride, margin))
        else:
            weight, bias = folded(weight, self.norm)
            image = F.conv2d(image, weight.to(memory_format=torch.channels_last), bias, stride, margin)
        padding.fill(image.permute(0, 3, 2, 1))
        return image


class PlaneBlock(nn.Module):
    """A residual block of two `PlaneLayer`s."""

    def __init__(self, channels: int, stride: int):
        super().__init__()
        self.first = PlaneLayer(channels, channels, stride=stride)
        self.second = PlaneLayer(channels, channels)
        self.stride = stride
        self.shortcut = PlaneLayer(channels, channels, width=1) if stride > 1 else None

    def forward(self, image: Tensor, padding: Padding) -> Tensor:
        hidden = self.second(self.first(image, padding).relu_(), padding)
        if self.shortcut is not None:
            # Sliced, since oneDNN can crash on the gradient of a strided 1 × 1 convolution of few channels.
            image = self.shortcut(image[:, :, :: self.stride], padding)
        return hidden.add_(image).relu_()


class Planes(nn.Module):
    """The front module: residual blocks over time and frequency. (B, T, D) -> (B, T, channels ⌈D / 8⌉)."""

    def __init__(self, channels: int):
        super().__init__()
        self.first = PlaneLayer(1, channels)
        self.blocks = nn.ModuleList(PlaneBlock(channels, stride) for stride in (2, 1, 2, 1))
        self.last = PlaneLayer(channels, channels, stride=2)

    def forward(self, frames: Tensor, padding: Padding) -> Tensor:
        image = self.first(frames.mT[:, None].to(memory_format=torch.channels_last), padding).relu_()
        for block in self.blocks:
            image = block(image, padding)
        return self.last(image, padding).relu_().permute(0, 3, 1, 2).flatten(2)


class Segments:
    """Consecutive stretches of SEGMENT_FRAMES frames. A recording's last one may be shorter."""

    def __init__(self, padding: Padding):
        times = torch.arange(padding.size, device=padding.lengths.device)
        self.of_frame = times // SEGMENT_FRAMES
        self.sizes = (padding.lengths[:, None] - times[::SEGMENT_FRAMES]).clamp(1, SEGMENT_FRAMES)[..., None]
        self.lengths = padding.lengths.clamp(min=1)[:, None, None]

    def contexts(self, frames: Tensor) -> Tensor:
        """Zero-padded frames (B, T, C) -> (B, S, C): each segment's mean plus the recording's."""
        image = frames[:, None].permute(0, 3, 1, 2)
        sums = F.avg_pool2d(image, (1, SEGMENT_FRAMES), ceil_mode=True, divisor_override=1)[:, :, 0].mT
        return sums / self.sizes + sums.sum(1, keepdim=True) / self.lengths


class MaskedLayer(nn.Module):
    """A dense layer: (B, T, inputs) -> `growth` new channels, each masked according to its context."""

    def __init__(self, inputs: int, growth: int, bottleneck: int, dilation: int):
        super().__init__()
        self.input_norm = FrameNorm(inputs)
        self.narrow = TimeConvolution(inputs, bottleneck, bias=False)
        self.norm = FrameNorm(bottleneck)
        self.local = TimeConvolution(bottleneck, growth, 3, dilation, bias=False)
        half = bottleneck // 2
        self.mask = nn.Sequential(
            nn.Linear(bottleneck, half), nn.ReLU(), nn.Linear(half, growth), nn.Sigmoid()
        )

    def forward(self, frames: Tensor, padding: Padding, segments: Segments) -> Tensor:
        hidden = padding.fill(self.norm(self.narrow(self.input_norm(frames).relu_()))).relu_()
        masks = self.mask(segments.contexts(hidden))  # once a segment, since its frames share one context
        return self.local(hidden) * masks.index_select(1, segments.of_frame)


class DenseBlock(nn.Module):
    """Layers that each read the output of all before them, then a transition to half as many channels."""

    def __init__(self, inputs: int, depth: int, growth: int, bottleneck: int, dilation: int):
        super().__init__()
        *sizes, total = (inputs + growth * index for index in range(depth + 1))
        self.layers = nn.ModuleList(MaskedLayer(size, growth, bottleneck, dilation) for size in sizes)
        self.norm = FrameNorm(total)
        self.transition = TimeConvolution(total, total // 2, bias=False)

    def forward(self, frames: Tensor, padding: Padding, segments: Segments) -> Tensor:
        for layer in self.layers:
            frames = torch.cat([frames, layer(frames, padding, segments)], 2)
        return self.transition(self.norm(frames).relu_())


class CAMPlusPlus(nn.Module):
    """Convolutions over time and frequency, then densely connected time-delay layers at half the frame rate.

    The defaults are the size of the published weights.

    >>> network = CAMPlusPlus(inputs=24, size=16, depths=[2, 2]).eval()
    >>> tuple(network(torch.randn(2, 100, 24), torch.tensor([100, 60])).shape)
    (2, 16)
    """

    stride = 2

    def __init__(
        self,
        inputs: int,
        size: int = 192,
        planes: int = 32,
        channels: int = 128,
        growth: int = 32,
        depths: Sequence[int] = (12, 24, 16),
    ):
        super().__init__()
        check_sizes(self, inputs=inputs, size=size, planes=planes, channels=channels, growth=growth)
        self.planes = Planes(planes)
        self.first = TimeConvolution(
            planes * ((inputs + 7) // 8), channels, 5, stride=self.stride, bias=False
        )
        self.first_norm = FrameNorm(channels)
        self.blocks = nn.ModuleList()
        for index, depth in enumerate(depths):
            self.blocks.append(DenseBlock(channels, depth, growth, 4 * growth, dilation=2 if index else 1))
            channels = (channels + depth * growth) // 2
        self.last_norm = FrameNorm(channels)
        self.embedding = nn.Linear(2 * channels, size, bias=False)
        self.embedding_norm = nn.BatchNorm1d(size, affine=False)

    def encode(self, frames: Tensor, lengths: Tensor, blocks: int | None = None) -> tuple[Tensor, Padding]:
        """The frames (B, ⌈T / 2⌉, C) after so many dense blocks, by default all. Padding is not zeroed."""
        padding = Padding(lengths, frames.shape[1])
        hidden = self.first_norm(self.first(self.planes(zero_padding(frames, lengths), padding))).relu_()
        padding = padding.strided(self.stride)
        segments = Segments(padding)
        for block in list(self.blocks)[:blocks]:
            hidden = block(hidden, padding, segments)
        return hidden, padding

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        hidden, padding = self.encode(frames, lengths)
        mean, deviation = mean_and_deviation(self.last_norm(hidden).relu_(), padding.shares()).chunk(2, 1)
        counts = padding.lengths.clamp(min=2)[:, None]
        unbiased = deviation * (counts / (counts - 1)).sqrt()  # as the published weights were trained
        return self.embedding_norm(self.embedding(torch.cat([mean, unbiased], 1)))
