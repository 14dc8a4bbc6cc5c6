"""Framing, the power spectrum and the filter bank in one kernel, with the DFT as a matrix product.

Shifting time does not change a power spectrum, so time is counted from the middle of the frame. The frame's
even part then needs only cosines and its odd part only sines, each over half of the samples.
"""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import accurate_dot, dot_tile, launch, split, windowed

FRAMES = 64  # in a tile


@triton.jit
def _band_energies(
    waveforms: tl.tensor,
    counts: tl.tensor,
    window: tl.tensor,
    basis: tl.tensor,
    filters: tl.tensor,
    out: tl.tensor,
    samples: tl.tensor,
    width: tl.tensor,
    hop: tl.tensor,
    SIZE: tl.constexpr,
    K: tl.constexpr,
    M: tl.constexpr,
    PREEMPHASIS: tl.constexpr,
    FRAMES: tl.constexpr,
    BANDS: tl.constexpr,
) -> None:
    HALF: tl.constexpr = (SIZE + 1) // 2
    OFFSETS: tl.constexpr = 32
    BINS: tl.constexpr = 64
    rest, band_tile = split(tl.program_id(0), tl.cdiv(M, BANDS))
    recording, tile = split(rest, tl.cdiv(width, FRAMES))
    count = tl.minimum(tl.load(counts + recording), width)
    if tile * FRAMES < count:
        t, m = tile * FRAMES + tl.arange(0, FRAMES), band_tile * BANDS + tl.arange(0, BANDS)
        waveform, starts, live = waveforms + recording * samples, t * hop, t < count
        energies = tl.zeros((FRAMES, BANDS), tl.float32)
        for first_bin in range(0, K, BINS):
            k = first_bin + tl.arange(0, BINS)
            real, imaginary = tl.zeros((FRAMES, BINS), tl.float32), tl.zeros((FRAMES, BINS), tl.float32)
            for first in range(0, HALF, OFFSETS):
                n = first + tl.arange(0, OFFSETS)
                early = windowed(waveform, starts, live, n, n < HALF, window, PREEMPHASIS)
                late = windowed(waveform, starts, live, SIZE - 1 - n, n < SIZE // 2, window, PREEMPHASIS)
                cosines, mask = basis + n[:, None] * K + k[None, :], (n < HALF)[:, None] & (k < K)[None, :]
                real = accurate_dot(early + late, tl.load(cosines, mask, 0.0), real)
                imaginary = accurate_dot(early - late, tl.load(cosines + HALF * K, mask, 0.0), imaginary)
            gains = tl.load(filters + k[:, None] * M + m[None, :], (k < K)[:, None] & (m < M)[None, :], 0.0)
            energies = accurate_dot(real * real + imaginary * imaginary, gains, energies)
        rows = out + (recording * width + t) * M
        tl.store(rows[:, None] + m[None, :], energies, live[:, None] & (m < M)[None, :])


@functools.lru_cache
def _basis(size: int, bins: int, device: torch.device) -> Tensor:
    """(2, half of size, bins): cosines and sines over the first half of a frame."""
    times = torch.arange((size + 1) // 2, dtype=torch.float64) - (size - 1) / 2
    angles = times.outer(torch.linspace(0, torch.pi, bins, dtype=torch.float64))
    return torch.stack([angles.cos(), angles.sin()]).to(device, torch.float32)


def band_energies(
    waveforms: Tensor, counts: Tensor, window: Tensor, hop: int, preemphasis: float, filters: Tensor
) -> Tensor:
    (batch, samples), (bins, bands), size = waveforms.shape, filters.shape, len(window)
    width, band_tile = (samples - size) // hop + 1, dot_tile(bands, 128)
    out = waveforms.new_zeros(batch, width, bands)
    programs = batch * triton.cdiv(width, FRAMES) * triton.cdiv(bands, band_tile)
    arguments = waveforms, counts, window, _basis(size, bins, out.device), filters, out, samples, width, hop
    settings = {"SIZE": size, "K": bins, "M": bands, "PREEMPHASIS": preemphasis}
    launch(_band_energies, programs, *arguments, **settings, FRAMES=FRAMES, BANDS=band_tile, num_stages=1)
    return out
