"""ECAPA-TDNN (B. Desplanques, J. Thienpondt and K. Demuynck, 2020)."""

import torch
from torch import Tensor, nn

from spkrec.errors import InputError
from spkrec.functional.padding import zero_padding
from spkrec.networks.layers import (
    FrameNorm,
    Padding,
    TimeConvolution,
    TimeDelay,
    check_sizes,
    mean_and_deviation,
)


class Res2Block(nn.Module):
    """A residual block. Its channels pass in `scale` groups, each of which also sees the one before."""

    def __init__(self, channels: int, dilation: int, scale: int, bottleneck: int):
        super().__init__()
        width = channels // scale
        self.before = TimeDelay(channels, channels)
        self.groups = nn.ModuleList(TimeDelay(width, width, 3, dilation) for _ in range(scale - 1))
        self.after = TimeDelay(channels, channels)
        self.excitation = nn.Sequential(
            nn.Linear(channels, bottleneck), nn.ReLU(), nn.Linear(bottleneck, channels), nn.Sigmoid()
        )

    def forward(self, frames: Tensor, padding: Padding) -> Tensor:
        unchanged, *parts = self.before(frames, padding).chunk(len(self.groups) + 1, 2)
        outputs: list[Tensor] = []
        for layer, part in zip(self.groups, parts, strict=True):
            outputs.append(layer(part + outputs[-1] if outputs else part.contiguous(), padding))
        hidden = self.after(torch.cat([unchanged, *outputs], 2), padding)
        gates = self.excitation(hidden.sum(1) / padding.lengths.clamp(min=1)[:, None])
        return frames + hidden * gates[:, None]


class AttentivePooling(nn.Module):
    """(B, T, C) -> (B, 2 C): each channel's mean and deviation, over the frames that it attends to."""

    def __init__(self, channels: int, bottleneck: int):
        super().__init__()
        self.local = TimeConvolution(channels, bottleneck)
        # The paper appends the recording's statistics to every frame. Their term is the same for all.
        self.context = nn.Linear(2 * channels, bottleneck, bias=False)
        self.scores = nn.Sequential(
            nn.ReLU(), FrameNorm(bottleneck), nn.Tanh(), TimeConvolution(bottleneck, channels)
        )

    def forward(self, frames: Tensor, padding: Padding) -> Tensor:
        context = self.context(mean_and_deviation(frames, padding.shares()))
        scores = self.scores(self.local(frames) + context[:, None])
        return mean_and_deviation(frames, padding.fill(scores, torch.finfo(scores.dtype).min).softmax(1))


class ECAPA(nn.Module):
    """Three Res2 blocks with squeeze-excitation, whose outputs are joined and pooled with attention.

    The defaults are the smaller published size; the larger has 1024 channels. A `stride` above 1 thins
    the frames in the first layer, and divides the cost.

    >>> network = ECAPA(inputs=24, channels=32, pooled=64, size=16).eval()
    >>> tuple(network(torch.randn(2, 100, 24), torch.tensor([100, 60])).shape)
    (2, 16)
    """

    def __init__(
        self,
        inputs: int,
        channels: int = 512,
        pooled: int = 1536,
        size: int = 192,
        scale: int = 8,
        bottleneck: int = 128,
        stride: int = 1,
    ):
        super().__init__()
        check_sizes(self, inputs=inputs, channels=channels, pooled=pooled, size=size)
        check_sizes(self, scale=scale, bottleneck=bottleneck, stride=stride)
        if channels % scale:
            raise InputError(f"ECAPA cannot split channels={channels} into scale={scale} equal groups")
        self.stride = stride
        self.input_norm = FrameNorm(inputs, affine=False)
        self.first = TimeDelay(inputs, channels, width=5, stride=stride)
        self.blocks = nn.ModuleList(
            Res2Block(channels, dilation, scale, bottleneck) for dilation in (2, 3, 4)
        )
        self.join = TimeDelay(3 * channels, pooled)
        self.pooling = AttentivePooling(pooled, bottleneck)
        self.embedding = nn.Sequential(nn.BatchNorm1d(2 * pooled), nn.Linear(2 * pooled, size))

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        padding = Padding(lengths, frames.shape[1]).strided(self.stride)
        hidden = self.first(zero_padding(self.input_norm(frames), lengths), padding)
        outputs = []
        for block in self.blocks:
            hidden = block(hidden, padding)
            outputs.append(hidden)
        return self.embedding(self.pooling(self.join(torch.cat(outputs, 2), padding), padding))
