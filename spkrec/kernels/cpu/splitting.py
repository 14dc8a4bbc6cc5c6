"""Choosing which cell to split for each empty or new cell."""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.threads import array


@kernel
def _plan_splits(ranking: Array, empty: Array, donors: Array, size: int) -> tuple[Array, Array]:
    count, old = empty.shape
    sources, sides = np.empty((count, size), np.int64), np.zeros((count, size), np.int64)
    for g in range(count):
        turn = 0
        for cell in range(size):
            sources[g, cell] = cell if cell < old else ranking[g, 0]
            if (cell >= old or empty[g, cell]) and turn < donors[g]:
                sources[g, cell] = ranking[g, turn]
                sides[g, cell], sides[g, ranking[g, turn]] = 1, -1
                turn += 1
    return sources, sides


def plan_splits(priorities: Tensor, empty: Tensor, size: int) -> tuple[Tensor, Tensor]:
    unused = array(empty)
    ranking = np.where(unused, np.inf, -array(priorities)).argsort(kind="stable")
    sources, sides = _plan_splits(ranking, unused, (~unused).sum(1), size)
    return torch.from_numpy(sources), torch.from_numpy(sides)
