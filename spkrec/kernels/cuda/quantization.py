"""Lloyd's assignment and its sums in one launch, with no frames × codewords matrix."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import launch, split

TILE = 2048  # frames × dimensions in one program


@triton.jit
def _cell_moments(
    frames: tl.tensor,
    lengths: tl.tensor,
    codebooks: tl.tensor,
    owners: tl.tensor,
    totals: tl.tensor,
    width: tl.tensor,
    size: tl.tensor,
    D: tl.constexpr,
    FRAMES: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    b, tile = split(tl.program_id(0), tl.cdiv(width, FRAMES))
    t, d = tile * FRAMES + tl.arange(0, FRAMES), tl.arange(0, DIMS)
    live = t < tl.minimum(tl.load(lengths + b), width)
    mask = live[:, None] & (d < D)[None, :]
    values = tl.load(frames + (b * width + t)[:, None] * D + d[None, :], mask, 0.0)
    first = tl.load(owners + b) * size
    least, nearest = tl.full((FRAMES,), float("inf"), tl.float32), tl.zeros((FRAMES,), tl.int32)
    for k in range(size):
        difference = values - tl.load(codebooks + (first + k) * D + d, d < D, 0.0)[None, :]
        distance = tl.sum(difference * difference, 1)
        nearest = tl.where(distance < least, k, nearest)
        least = tl.minimum(distance, least)
    cells = first + nearest
    offsets = values - tl.load(codebooks + cells[:, None] * D + d[None, :], mask, 0.0)
    rows = totals + cells * (2 * D + 1)
    tl.atomic_add(rows[:, None] + d[None, :], offsets.to(tl.float64), mask, sem="relaxed")
    tl.atomic_add(rows[:, None] + D + d[None, :], (offsets * offsets).to(tl.float64), mask, sem="relaxed")
    tl.atomic_add(rows + 2 * D, tl.full((FRAMES,), 1.0, tl.float64), live, sem="relaxed")


def cell_moments(frames: Tensor, lengths: Tensor, codebooks: Tensor, owners: Tensor) -> Tensor:
    (batch, width, dim), (count, size, _) = frames.shape, codebooks.shape
    totals = frames.new_zeros(count, size, 2 * dim + 1, dtype=torch.float64)
    dims = triton.next_power_of_2(dim)
    tile = min(max(TILE // dims, 1), 256)
    inputs = frames, lengths, codebooks, owners
    programs = batch * triton.cdiv(width, tile)
    launch(_cell_moments, programs, *inputs, totals, width, size, D=dim, FRAMES=tile, DIMS=dims)
    return totals
