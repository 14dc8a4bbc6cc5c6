"""Pre-emphasis, framing, windows and silence detection (Mechhoud 2.1.1 and 4.2)."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import length_mask
from spkrec.kernels import primitive

Window = Literal["hamming", "hann", "blackman", "rectangular"]
SUSTAINED_FRAMES = 7  # longer than a click, shorter than a vowel


def make_window(name: Window, size: int) -> Tensor:
    """The symmetric window (size,) of eq. 2.2 and its relatives."""
    if name == "rectangular":
        return torch.ones(size)
    return getattr(torch, f"{name}_window")(size, periodic=False, dtype=torch.float64).float()


def frame_counts(lengths: Tensor, size: int, hop: int) -> Tensor:
    """How many whole frames fit in each length. This is the one rule for frame counts."""
    return (lengths + (hop - size)).floor_divide_(hop).clamp_(min=0)


def windowed_frames(waveforms: Tensor, window: Tensor, hop: int, preemphasis: float, span: slice) -> Tensor:
    """(B, N) -> (B, T, size): the frames in `span` of the signal filtered by 1 - α/z (eq. 2.1)."""
    first, stop = span.start * hop, (span.stop - 1) * hop + len(window)
    samples = F.pad(waveforms[:, max(first - 1, 0) : stop], (int(first == 0), 0)).to(window.dtype)
    return (samples[:, 1:] - preemphasis * samples[:, :-1]).unfold(1, len(window), hop) * window


@primitive()
def sustained_peaks(energies: Tensor, counts: Tensor, span: int) -> Tensor:
    """(B, T) -> (B, 1): the highest energy that `span` consecutive frames all reach.

    Where that is zero, as in a recording shorter than `span`, it is the highest energy of any frame.
    """
    energies = energies.where(length_mask(counts, energies.shape[1]), 0)
    padded = F.pad(energies, (0, span - 1))
    running_minimum = -F.max_pool1d(-padded[:, None], span, stride=1)[:, 0]
    sustained = running_minimum.amax(1, keepdim=True)
    return sustained.where(sustained > 0, energies.amax(1, keepdim=True))


@primitive()
def near_peaks(energies: Tensor, counts: Tensor, span: int, share: float) -> Tensor:
    """(B, T): the frames with at least `share` of their recording's sustained peak."""
    loud = energies >= sustained_peaks(energies, counts, span) * share
    return loud & length_mask(counts, energies.shape[1])


def speech_level(energies: Tensor, counts: Tensor) -> Tensor:
    """(B, T) -> (B, 1): the highest energy that each recording sustains, so that a click does not set it."""
    return sustained_peaks(energies, counts, SUSTAINED_FRAMES)


def speech_mask(energies: Tensor, counts: Tensor, range_db: float, ends_only: bool = False) -> Tensor:
    """(B, T): the frames within `range_db` of the speech level. `ends_only` keeps the pauses between them."""
    keep = near_peaks(energies, counts, SUSTAINED_FRAMES, 10 ** (-range_db / 10))
    if ends_only:
        so_far = keep.cumsum(1)
        started, more_to_come = so_far > 0, so_far < so_far[:, -1:]
        return started & (keep | more_to_come)
    return keep
