"""Operations along time on padded frames (B, T, D)."""

import torch
from torch import Tensor

from spkrec.functional.padding import masked_mean, take_frames


def shifted(frames: Tensor, lengths: Tensor, offset: int) -> Tensor:
    """The frame `offset` steps later; each recording's own first or last frame past its ends."""
    positions = torch.arange(offset, frames.shape[1] + offset, device=frames.device)
    return take_frames(frames, torch.minimum(positions, lengths[:, None] - 1).clamp(min=0))


def deltas(frames: Tensor, lengths: Tensor, reach: int = 2) -> Tensor:
    """The least-squares slope over ±`reach` frames."""
    steps = range(1, reach + 1)
    slopes = [n * (shifted(frames, lengths, n) - shifted(frames, lengths, -n)) for n in steps]
    return sum(slopes[1:], slopes[0]) / (2 * sum(n * n for n in steps))


def normalize(frames: Tensor, lengths: Tensor, variance: bool) -> Tensor:
    """Remove each recording's mean and, if asked, scale it to unit variance."""
    centred = frames - masked_mean(frames, lengths)[:, None]
    if not variance:
        return centred
    return centred * (masked_mean(centred.square(), lengths)[:, None] + 1e-10).rsqrt()
