"""Nearest codewords, with a frame in each lane."""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, scratch, transpose
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, load, load_first, minimum, prefetch, single, store, where
from spkrec.kernels.cpu.threads import array, spread, sum_by_slot, tiles

TILE = 2048  # frames summed in float32
BLOCK = 5 * LANES  # frames; few enough to stay in the L1 cache between the search and the sums


@kernel
def _nearest(frames: Array, codebook: Array, lanes: Array, distances: Array, cells: Array) -> None:
    """For up to BLOCK frames, store each one's nearest codeword in `cells` and the squared distance to it."""
    transpose(frames, lanes)
    last = len(codebook) - 1
    for column in range(0, len(frames), LANES):
        best, index = single(np.inf), single(0)
        for k0 in range(0, last + 1, 4):
            k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
            distance0 = distance1 = distance2 = distance3 = single(0)
            for d in range(codebook.shape[1]):
                value = load(lanes, d, column)
                gap0, gap1 = value - codebook[np.uintp(k0), d], value - codebook[np.uintp(k1), d]
                gap2, gap3 = value - codebook[np.uintp(k2), d], value - codebook[np.uintp(k3), d]
                distance0 += gap0 * gap0
                distance1 += gap1 * gap1
                distance2 += gap2 * gap2
                distance3 += gap3 * gap3
            index, best = where(distance0 < best, k0, index), minimum(best, distance0)
            index, best = where(distance1 < best, k1, index), minimum(best, distance1)
            index, best = where(distance2 < best, k2, index), minimum(best, distance2)
            index, best = where(distance3 < best, k3, index), minimum(best, distance3)
        store(distances, 0, column, best)
        store(cells, 0, column, index)


@kernel
def _search_space(dim: int) -> tuple[Array, Array, Array]:
    """The scratch that `_nearest` takes: lanes, distances and cells."""
    return scratch(dim, BLOCK, np.float32), scratch(1, BLOCK, np.float32), scratch(1, BLOCK, np.uint32)


@kernel
def _cell_moments(items: Array, frames: Array, codebooks: Array, owners: Array) -> tuple[int, Array]:
    size, dim = codebooks.shape[1:]
    first = owners[items[0, 0]]
    totals = np.zeros((owners[items[-1, 0]] - first + 1, size, 2 * dim + 1))
    lanes, distances, cells = _search_space(dim)
    sums, squares = scratch(size, dim, np.float32), scratch(size, dim, np.float32)
    codewords, counts = scratch(size, dim, np.float32), np.zeros(size, np.int32)
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        codebook, total = codebooks[owners[recording]], totals[owners[recording] - first]
        for k in range(size):
            for d in range(0, dim, LANES):
                store(codewords, k, d, load_first(codebook, k, d, dim - d))
        for offset in range(start, stop, BLOCK):
            block = frames[recording, offset : min(offset + BLOCK, stop)]
            _nearest(block, codebook, lanes, distances, cells)
            for d in range(0, dim, LANES):
                for t in range(len(block)):
                    cell = cells[0, t]
                    counts[cell] += d == 0  # count each frame once, with its first dimensions
                    prefetch(block, t + BLOCK, d)
                    gap = load_first(block, t, d, dim - d) - load(codewords, cell, d)
                    store(sums, cell, d, load(sums, cell, d) + gap)
                    store(squares, cell, d, load(squares, cell, d) + gap * gap)
        for k in range(size):
            for d in range(dim):
                total[k, d] += sums[k, d]
                total[k, dim + d] += squares[k, d]
            for d in range(0, dim, LANES):
                store(sums, k, d, 0)
                store(squares, k, d, 0)
            total[k, 2 * dim] += counts[k]
            counts[k] = 0
    return first, totals


def cell_moments(frames: Tensor, lengths: Tensor, codebooks: Tensor, owners: Tensor) -> Tensor:
    count, size, dim = codebooks.shape
    items = tiles(lengths, TILE, owners)
    work = int(array(lengths).sum()) * (size + 40) * dim * 2
    return sum_by_slot(_cell_moments, items, work, (count, size, 2 * dim + 1), frames, codebooks, owners)


@kernel
def _recentre(
    codebooks: Array, moments: Array, active: Array, distortion: Array, tolerance: float
) -> tuple[Array, Array, Array, Array]:
    count, size, dim = codebooks.shape
    moved, found = codebooks.copy(), distortion.copy()
    falling, empty = np.zeros(count, np.bool_), np.zeros((count, size), np.bool_)
    for g in range(count):
        frames = squares = 0.0
        for k in range(size):
            in_cell = moments[g, k, 2 * dim]
            for d in range(dim):
                moved[g, k, d] += np.float32(moments[g, k, d]) / np.float32(max(in_cell, 1.0))
                squares += moments[g, k, dim + d]
            frames += in_cell
            empty[g, k] = active[g] and in_cell == 0
        if active[g]:
            found[g] = squares / max(frames, 1.0)
            falling[g] = found[g] < distortion[g] * (1 - tolerance)
    return moved, found, falling, empty


def recentre(
    codebooks: Tensor, moments: Tensor, active: Tensor, distortion: Tensor, tolerance: float
) -> tuple[Tensor, ...]:
    arrays = map(array, (codebooks, moments, active, distortion))
    return tuple(map(torch.from_numpy, _recentre(*arrays, float(tolerance))))


@kernel
def _total_distances(
    items: Array, frames: Array, lengths: Array, codebooks: Array, pairs: Array, out: Array
) -> None:
    lanes, distances, cells = _search_space(frames.shape[2])
    for pair in items:
        recording, codebook = pairs[pair, 0], codebooks[pairs[pair, 1]]
        total = 0.0
        for offset in range(0, lengths[recording], BLOCK):
            block = frames[recording, offset : min(offset + BLOCK, lengths[recording])]
            _nearest(block, codebook, lanes, distances, cells)
            for t in range(len(block)):
                total += np.sqrt(distances[0, t])
        out[pair] = total


def total_distances(frames: Tensor, lengths: Tensor, codebooks: Tensor, pairs: Tensor) -> Tensor:
    out = np.empty(len(pairs), np.float32)
    work = len(pairs) * frames.shape[1] * codebooks[0].numel() * 2
    spread(_total_distances, np.arange(len(pairs)), work, frames, lengths, codebooks, pairs, out)
    return torch.from_numpy(out)
