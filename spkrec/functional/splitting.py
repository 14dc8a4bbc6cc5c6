"""Growing codebooks and mixtures by splitting. Refilling an empty cell is a split too."""

import torch
from torch import Tensor

from spkrec.functional.padding import pad_to
from spkrec.kernels import primitive


@primitive()
def plan_splits(priorities: Tensor, empty: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Choose, for each empty or new cell, another cell to split in two. Those of highest priority go first.

    `priorities` and `empty` are (G, K), with K <= size. Returns the old cell that each cell comes from
    (G, size), and its side (G, size): +1 or -1 for the two halves of a split, 0 for a cell that is not split.
    """
    old = priorities.shape[1]
    cells = torch.arange(size, device=priorities.device).expand(len(priorities), size)
    free = pad_to(empty, [size]) | (cells >= old)
    donors = priorities.masked_fill(empty, -torch.inf).argsort(dim=1, descending=True, stable=True)
    turn = free.cumsum(1) - 1
    served = free & (turn < (~empty).sum(1, keepdim=True))
    # A new cell with no donor left waits as a copy of the first donor, to be refilled in a later step.
    sources = donors.gather(1, turn.where(served, 0)).where(served | (cells >= old), cells)
    given = torch.zeros_like(sources).scatter_add_(1, sources, served.long())
    return sources, served.long() - given


def split_means(means: Tensor, offsets: Tensor, sources: Tensor, sides: Tensor) -> Tensor:
    """Apply a plan to means (G, K, D), moving the halves apart by ±offsets (G, K, D)."""
    rows = sources[..., None].expand(-1, -1, means.shape[2])
    return means.gather(1, rows) + sides[..., None] * offsets.gather(1, rows)
