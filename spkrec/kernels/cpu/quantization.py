"""Nearest codewords, with a frame in each lane."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, scratch, transpose
from spkrec.kernels.cpu.simd import LANES, kernel, load, load_first, minimum, prefetch, single, store, where
from spkrec.kernels.cpu.threads import spread, sum_by_slot, tiles

TILE = 2048  # frames summed in float32


@kernel
def _nearest(frames: Array, codebook: Array, lanes: Array, found: Array) -> None:
    """For up to LANES frames, put squared distances in found[0] and codeword indices in found[1]."""
    transpose(frames, lanes)
    best, index, last = single(np.inf), single(0), len(codebook) - 1
    for k0 in range(0, last + 1, 2):
        k1 = min(k0 + 1, last)
        distance0 = distance1 = single(0)
        for d in range(codebook.shape[1]):
            value = load(lanes, d, 0)
            gap0, gap1 = value - codebook[np.uintp(k0), d], value - codebook[np.uintp(k1), d]
            distance0 += gap0 * gap0
            distance1 += gap1 * gap1
        index, best = where(distance0 < best, k0, index), minimum(best, distance0)
        index, best = where(distance1 < best, k1, index), minimum(best, distance1)
    store(found, 0, 0, best)
    store(found, 1, 0, index)


@kernel
def _cell_moments(items: Array, frames: Array, codebooks: Array, owners: Array) -> tuple[int, Array]:
    size, dim = codebooks.shape[1:]
    first = owners[items[0, 0]]
    totals = np.zeros((owners[items[-1, 0]] - first + 1, size, 2 * dim + 1))
    lanes, found = scratch(dim, LANES, np.float32), scratch(2, LANES, np.float32)
    sums, squares = scratch(size, dim, np.float32), scratch(size, dim, np.float32)
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        codebook, total = codebooks[owners[recording]], totals[owners[recording] - first]
        for offset in range(start, stop, LANES):
            block = frames[recording, offset : min(offset + LANES, stop)]
            _nearest(block, codebook, lanes, found)
            for t in range(len(block)):
                cell: Any = np.uintp(np.int32(found[1, t]))
                total[cell, 2 * dim] += 1
                for d in range(0, dim, LANES):
                    prefetch(block, t + 2 * LANES, d)
                    gap = load_first(block, t, d, dim - d) - load_first(codebook, cell, d, dim - d)
                    store(sums, cell, d, load(sums, cell, d) + gap)
                    store(squares, cell, d, load(squares, cell, d) + gap * gap)
        for cell in range(size):
            for d in range(dim):
                total[cell, d] += sums[cell, d]
                total[cell, dim + d] += squares[cell, d]
            for d in range(0, dim, LANES):
                store(sums, cell, d, 0)
                store(squares, cell, d, 0)
    return first, totals


def cell_moments(frames: Tensor, lengths: Tensor, codebooks: Tensor, owners: Tensor) -> Tensor:
    count, size, dim = codebooks.shape
    items = tiles(lengths, TILE, owners.argsort(stable=True))
    work = int(lengths.sum()) * (size + 40) * dim * 2
    return sum_by_slot(_cell_moments, items, work, (count, size, 2 * dim + 1), frames, codebooks, owners)


@kernel
def _total_distances(
    items: Array, frames: Array, lengths: Array, codebooks: Array, pairs: Array, out: Array
) -> None:
    lanes, found = scratch(frames.shape[2], LANES, np.float32), scratch(2, LANES, np.float32)
    for pair in items:
        recording, codebook = pairs[pair, 0], codebooks[pairs[pair, 1]]
        total = 0.0
        for offset in range(0, lengths[recording], LANES):
            block = frames[recording, offset : min(offset + LANES, lengths[recording])]
            _nearest(block, codebook, lanes, found)
            for t in range(len(block)):
                total += np.sqrt(found[0, t])
        out[pair] = total


def total_distances(frames: Tensor, lengths: Tensor, codebooks: Tensor, pairs: Tensor) -> Tensor:
    out = np.empty(len(pairs), np.float32)
    work = len(pairs) * frames.shape[1] * codebooks[0].numel() * 2
    spread(_total_distances, np.arange(len(pairs)), work, frames, lengths, codebooks, pairs, out)
    return torch.from_numpy(out)
