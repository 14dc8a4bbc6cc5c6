"""Framing, FFT and filter bank in one pass, with a frame in each lane."""

import functools

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, log, multiply, scratch, transpose
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, load, single, store
from spkrec.kernels.cpu.threads import array, spread, tiles


@kernel
def frame_lanes(
    waveform: Array, start: int, stop: int, window: Array, hop: int, preemphasis: float, out: Array
) -> None:
    """Fill out[sample, frame - start] with pre-emphasised, windowed frames, in the precision of `out`.

    `out` needs one more row than the window has samples, as scratch for the sample before each frame.
    """
    size, step = len(window), waveform.itemsize
    transpose(as_strided(waveform[start * hop :], (stop - start, size), (hop * step, step)), out)
    for lane in range(LANES):
        first = min(start + lane, stop - 1) * hop
        out[size, lane] = waveform[first - 1] if first else 0
    previous = load(out, size, 0)
    for n in range(size):
        current = load(out, n, 0)
        store(out, n, 0, (current - previous * preemphasis) * window[n])
        previous = current


@kernel
def _transform(z: Array, turns: Array, first: int, size: int, stride: int) -> None:
    """A radix-4 pass, or the last radix-2 one, of a decimation-in-frequency FFT on `size` complex rows.

    Row 2n holds real parts and row 2n + 1 imaginary ones. Results end in bit-reversed order.
    """
    quarter = size // 4
    if quarter == 0:
        ar, ai = load(z, 2 * first, 0), load(z, 2 * first + 1, 0)
        br, bi = load(z, 2 * first + 2, 0), load(z, 2 * first + 3, 0)
        store(z, 2 * first, 0, ar + br)
        store(z, 2 * first + 1, 0, ai + bi)
        store(z, 2 * first + 2, 0, ar - br)
        store(z, 2 * first + 3, 0, ai - bi)
    for n in range(quarter):
        a = 2 * (first + n)
        b, c, d = a + 2 * quarter, a + 4 * quarter, a + 6 * quarter
        ar, ai, cr, ci = load(z, a, 0), load(z, a + 1, 0), load(z, c, 0), load(z, c + 1, 0)
        br, bi, dr, di = load(z, b, 0), load(z, b + 1, 0), load(z, d, 0), load(z, d + 1, 0)
        ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
        br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
        store(z, a, 0, ar + br)
        store(z, a + 1, 0, ai + bi)
        for row, power, real, imaginary in (
            (b, 2, ar - br, ai - bi),
            (c, 1, cr + di, ci - dr),
            (d, 3, cr - di, ci + dr),
        ):
            turn = turns[np.uintp(power * n * stride)]
            store(z, row, 0, real * turn.real - imaginary * turn.imag)
            store(z, row + 1, 0, real * turn.imag + imaginary * turn.real)


def _columns(matrix: Tensor) -> Array:
    """The transpose, with no copy if the matrix is laid out by columns."""
    return np.ascontiguousarray(matrix.numpy(force=True).T)


@functools.cache
def _turns(size: int) -> Array:
    """The FFT's twiddle factors (size,)."""
    return np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)


@kernel
def _band_energies(
    items: Array,
    waveforms: Array,
    window: Array,
    hop: int,
    preemphasis: float,
    filters: Array,
    turns: Array,
    out: Array,
) -> None:
    half = filters.shape[1] - 1  # a real FFT is a complex one of half the size
    place = np.zeros(half + 1, np.int64)  # the row of each bin after the FFT
    for k in range(1, half):
        place[k] = place[k // 2] // 4 * 2 + k % 2 * half
    z, power = scratch(2 * half + 1, LANES, np.float32), scratch(half + 1, LANES, np.float32)
    bands = scratch(len(filters), LANES, np.float32)
    spans = np.zeros((len(filters), 2), np.int64)  # the start and stop of each filter's non-zero bins
    for band in range(len(filters)):
        for k in range(half + 1):
            if filters[band, k] != 0:
                spans[band, 0] = k if spans[band, 1] == 0 else spans[band, 0]
                spans[band, 1] = k + 1
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        frame_lanes(waveforms[recording], start, stop, window, hop, preemphasis, z)
        for n in range(len(window), 2 * half):
            store(z, n, 0, 0)
        size = half
        while size > 1:
            for first in range(0, half, size):
                _transform(z, turns, first, size, 2 * half // size)
            size //= 4
        for k in range(half + 1):
            # Bin k of the real signal's spectrum comes from bins k and half - k of the complex FFT.
            ar, ai = load(z, place[k], 0), load(z, place[k] + 1, 0)
            br, bi = load(z, place[half - k], 0), load(z, place[half - k] + 1, 0)
            real = ar + br + (ai + bi) * turns[k].real + (ar - br) * turns[k].imag
            imaginary = ai - bi + (ai + bi) * turns[k].imag - (ar - br) * turns[k].real
            store(power, k, 0, (real * real + imaginary * imaginary) * 0.25)
        for band in range(len(filters)):
            energy = single(0)
            for k in range(spans[band, 0], spans[band, 1]):
                energy += load(power, k, 0) * filters[band, np.uintp(k)]
            store(bands, band, 0, energy)
        target = out[recording, start:stop]
        for lane in range(stop - start):
            for band in range(len(filters)):
                target[lane, band] = bands[band, lane]


def band_energies(
    waveforms: Tensor, counts: Tensor, window: Tensor, hop: int, preemphasis: float, filters: Tensor
) -> Tensor:
    frames = (waveforms.shape[1] - window.shape[0]) // hop + 1
    out = np.zeros((waveforms.shape[0], frames, filters.shape[1]), np.float32)
    items = tiles(counts, LANES)
    work = len(items) * LANES * filters.shape[0] * 40
    tables = _columns(filters), _turns(2 * (filters.shape[0] - 1))
    spread(_band_energies, items, work, waveforms, window, hop, float(preemphasis), *tables, out)
    return torch.from_numpy(out)


@kernel
def _band_cepstra(starts: Array, bands: Array, transform: Array, floor: float, out: Array) -> None:
    order, count = transform.shape
    logs, cepstra = scratch(count + 1, LANES, np.float32), scratch(order, LANES, np.float32)
    for start in starts:
        transpose(bands[start : start + LANES], logs)
        level = load(logs, count, 0) + 1e-18
        for band in range(count):
            share = load(logs, band, 0) / level + floor
            store(logs, band, 0, log(share) + (share - share))  # adds 0, or the NaN that `log` would lose
        multiply(transform, logs, cepstra, count, LANES)
        target = out[start : start + LANES]
        for lane in range(len(target)):
            for n in range(order):
                target[lane, n] = cepstra[n, lane]


def band_cepstra(bands: Tensor, transform: Tensor, floor: float) -> Tensor:
    rows = array(bands).reshape(-1, bands.shape[2])
    out = np.empty((len(rows), transform.shape[1]), np.float32)
    starts, columns = np.arange(0, len(rows), LANES), _columns(transform)
    spread(_band_cepstra, starts, rows.size * 60, rows, columns, floor, out)
    return torch.from_numpy(out.reshape(*bands.shape[:2], transform.shape[1]))
