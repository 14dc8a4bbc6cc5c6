"""Framing, autocorrelation and Levinson's recursion in one float64 kernel."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import launch, split, windowed

TILE = 2048  # frames × samples in one program
TINY = tl.constexpr(1e-30)  # lets digital silence give a flat spectrum


@triton.jit
def _autocorrelation_lpc(
    waveforms: tl.tensor,
    counts: tl.tensor,
    window: tl.tensor,
    coefficients: tl.tensor,
    energies: tl.tensor,
    samples: tl.tensor,
    width: tl.tensor,
    hop: tl.tensor,
    SIZE: tl.constexpr,
    ORDER: tl.constexpr,
    PREEMPHASIS: tl.constexpr,
    NOISE_FLOOR: tl.constexpr,
    FRAMES: tl.constexpr,
    OFFSETS: tl.constexpr,
    LAGS: tl.constexpr,
) -> None:
    recording, tile = split(tl.program_id(0), tl.cdiv(width, FRAMES))
    count = tl.minimum(tl.load(counts + recording), width)
    if tile * FRAMES < count:
        t, n, i = tile * FRAMES + tl.arange(0, FRAMES), tl.arange(0, OFFSETS), tl.arange(0, LAGS)[None, :]
        waveform, starts, live = waveforms + recording * samples, t * hop, t < count
        frames = windowed(waveform, starts, live, n, n < SIZE, window, PREEMPHASIS)
        energy = tl.sum(frames * frames, 1)
        error = energy * tl.full((), 1 + NOISE_FLOOR, tl.float64) + tl.full((), TINY, tl.float64)
        lags = tl.where(i == 0, error[:, None], 0.0)
        a = tl.where(i == 0, 1.0, tl.zeros_like(lags))
        # Each round computes lag m and takes Levinson's step m. Column i of `a` is the coefficient a_i.
        for m in range(1, ORDER + 1):
            delayed = windowed(waveform, starts, live, n + m, n + m < SIZE, window, PREEMPHASIS)
            lags = tl.where(i == m, tl.sum(frames * delayed, 1)[:, None], lags)
            mirrored = tl.where(i <= m, tl.gather(a, tl.broadcast_to(tl.maximum(m - i, 0), a.shape), 1), 0.0)
            reflection = -tl.sum(mirrored * lags, 1) / error
            a += reflection[:, None] * mirrored
            error *= 1 - reflection * reflection
        at = recording * width + t
        tl.store(coefficients + at[:, None] * ORDER + i - 1, a, live[:, None] & (i > 0) & (i <= ORDER))
        tl.store(energies + at, energy, live)


def autocorrelation_lpc(
    waveforms: Tensor,
    counts: Tensor,
    window: Tensor,
    hop: int,
    preemphasis: float,
    order: int,
    noise_floor: float,
) -> tuple[Tensor, Tensor]:
    (batch, samples), size = waveforms.shape, len(window)
    width, offsets = (samples - size) // hop + 1, triton.next_power_of_2(size)
    coefficients = waveforms.new_zeros(batch, width, order, dtype=torch.float64)
    energies, frames = coefficients.new_zeros(batch, width), max(TILE // offsets, 1)
    arguments = waveforms, counts, window.double(), coefficients, energies, samples, width, hop
    settings = {"SIZE": size, "ORDER": order, "PREEMPHASIS": preemphasis, "NOISE_FLOOR": noise_floor}
    tiles = {"FRAMES": frames, "OFFSETS": offsets, "LAGS": triton.next_power_of_2(order + 1)}
    launch(_autocorrelation_lpc, batch * triton.cdiv(width, frames), *arguments, **settings, **tiles)
    return coefficients, energies
