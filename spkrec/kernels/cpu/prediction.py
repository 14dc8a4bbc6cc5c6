"""Autocorrelation and Levinson's recursion in one pass, with a frame in each float64 lane."""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, scratch
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, double, load, store
from spkrec.kernels.cpu.spectrum import frame_lanes
from spkrec.kernels.cpu.threads import spread, tiles


@kernel
def _levinson(r: Array, a: Array, order: int, noise_floor: float) -> None:
    """Fill the rows of `a` with the coefficients a_1 to a_order, from the autocorrelations in `r`."""
    error = load(r, 0, 0) * (1 + noise_floor) + 1e-30
    for m in range(order):
        residual = load(r, m + 1, 0)
        for i in range(m):
            residual += load(a, i, 0) * load(r, m - i, 0)
        reflection = (0 - residual) / error
        for i in range((m + 1) // 2):
            low, high = load(a, i, 0), load(a, m - 1 - i, 0)
            store(a, i, 0, low + reflection * high)
            store(a, m - 1 - i, 0, high + reflection * low)
        store(a, m, 0, reflection)
        error *= 1 - reflection * reflection


@kernel
def _autocorrelation_lpc(
    items: Array,
    waveforms: Array,
    window: Array,
    hop: int,
    preemphasis: float,
    noise_floor: float,
    coefficients: Array,
    energies: Array,
) -> None:
    size, order = len(window), coefficients.shape[2]
    frames = scratch(size + order + 2, LANES, np.float64)
    r, a = scratch(order + 2, LANES, np.float64), scratch(order, LANES, np.float64)
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        frame_lanes(waveforms[recording], start, stop, window, hop, preemphasis, frames)
        store(frames, size, 0, 0)  # the odd lag reads one sample past the frame
        for lag in range(0, order + 1, 2):  # two lags at a time share their loads
            even = odd = double(0)
            ahead = load(frames, lag, 0)
            for n in range(size - lag):
                sample = load(frames, n, 0)
                even += sample * ahead
                ahead = load(frames, n + lag + 1, 0)
                odd += sample * ahead
            store(r, lag, 0, even)
            store(r, lag + 1, 0, odd)
        _levinson(r, a, order, noise_floor)
        for lane in range(stop - start):
            energies[recording, start + lane] = r[0, lane]
            for i in range(order):
                coefficients[recording, start + lane, i] = a[i, lane]


def autocorrelation_lpc(
    waveforms: Tensor,
    counts: Tensor,
    window: Tensor,
    hop: int,
    preemphasis: float,
    order: int,
    noise_floor: float,
) -> tuple[Tensor, Tensor]:
    shape = len(waveforms), (waveforms.shape[1] - len(window)) // hop + 1
    coefficients, energies = np.zeros((*shape, order)), np.zeros(shape)
    items = tiles(counts, LANES)
    work = len(items) * LANES * len(window) * (order + 30) * 2
    settings = hop, float(preemphasis), noise_floor
    spread(_autocorrelation_lpc, items, work, waveforms, window, *settings, coefficients, energies)
    return torch.from_numpy(coefficients), torch.from_numpy(energies)
