"""Closing the gaps that dropped frames leave."""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.threads import array, spread


@kernel
def _close_up(rows: Array, values: Array, times: Array, keep: Array, out: Array, out_times: Array) -> None:
    for row in rows:
        place = 0
        for frame in range(keep.shape[1]):
            if keep[row, frame]:
                for d in range(values.shape[2]):
                    out[row, np.uintp(place), d] = values[row, frame, d]
                out_times[row, np.uintp(place)] = times[row, frame]
                place += 1


def close_up(values: Tensor, times: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    stamps, counts = array(times), array(keep).sum(1, dtype=np.int64)
    shape = len(counts), counts.max(initial=1)
    out, out_times = np.zeros((*shape, values.shape[2]), np.float32), np.zeros(shape, stamps.dtype)
    spread(_close_up, np.arange(len(counts)), out.size * 30, values, stamps, keep, out, out_times)
    return torch.from_numpy(out), torch.from_numpy(counts), torch.from_numpy(out_times)
