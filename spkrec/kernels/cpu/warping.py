"""Dynamic time warping, with a pair of sequences in each lane."""

import math

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, scratch
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, load, minimum, single, store
from spkrec.kernels.cpu.threads import spread


@kernel
def _to_lanes(sequences: Array, lengths: Array, chosen: Array, out: Array) -> int:
    """Put sequences[chosen[lane], t, d] at out[t * dim + d, lane]; return the longest length."""
    longest = 0
    for lane in range(len(chosen)):
        values = sequences[chosen[lane], : lengths[chosen[lane]]].ravel()
        longest = max(longest, lengths[chosen[lane]])
        for n in range(len(values)):
            out[n, lane] = values[n]
    return longest


@kernel
def _warping_costs(
    starts: Array, frames: Array, lengths: Array, templates: Array, sizes: Array, pairs: Array, out: Array
) -> None:
    dim = frames.shape[2]
    left = scratch(frames.shape[1] * dim, LANES, np.float32)
    right = scratch(templates.shape[1] * dim, LANES, np.float32)
    costs = scratch(templates.shape[1], LANES, np.float32)
    for start in starts:
        block = pairs[start : start + LANES]
        rows = _to_lanes(frames, lengths, block[:, 0], left)
        columns = _to_lanes(templates, sizes, block[:, 1], right)
        costs[:] = np.inf
        for i in range(rows):
            before, diagonal = single(np.inf), single(np.inf if i else 0)
            for j in range(columns):
                squared = single(0)
                for d in range(dim):
                    gap = load(left, i * dim + d, 0) - load(right, j * dim + d, 0)
                    squared += gap * gap
                distance, above = math.sqrt(squared), load(costs, j, 0)
                before = minimum(minimum(above, diagonal + distance), before) + distance
                store(costs, j, 0, before)
                diagonal = above
            for lane in range(len(block)):
                if lengths[block[lane, 0]] == i + 1 and sizes[block[lane, 1]]:
                    out[start + lane] = costs[sizes[block[lane, 1]] - 1, lane]


def warping_costs(frames: Tensor, lengths: Tensor, templates: Tensor, sizes: Tensor, pairs: Tensor) -> Tensor:
    # A vector takes as long as its longest pair. So sort by the recording's length, in steps of 16 frames,
    # and then by the template's.
    order = (lengths[pairs[:, 0]] // 16 * (templates.shape[1] + 1) + sizes[pairs[:, 1]]).argsort()
    out = np.full(len(pairs), np.inf, np.float32)
    work = len(pairs) * frames.shape[1] * templates.shape[1:].numel()
    starts = np.arange(0, len(pairs), LANES)
    spread(_warping_costs, starts, work, frames, lengths, templates, sizes, pairs[order], out)
    return torch.from_numpy(out)[order.argsort()]
