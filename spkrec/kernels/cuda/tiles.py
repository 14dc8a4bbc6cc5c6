"""Launching kernels, and the pieces that several of them share.

Kernels index contiguous tensors with 64-bit offsets, on a flat grid: the other axes of a CUDA grid
stop at 65,535.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def launch(kernel: Any, programs: int, *arguments: Tensor | float, **constants: Any) -> None:
    """Run on the device of the first argument. Outputs must be contiguous already; inputs are made so."""
    if programs:
        arguments = tuple(value.contiguous() if isinstance(value, Tensor) else value for value in arguments)
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](*arguments, **constants)


def dot_tile(size: int, largest: int) -> int:
    """The side of a tile that covers `size` if it can. A matrix product needs at least 16."""
    return min(max(triton.next_power_of_2(size), 16), largest)


@triton.jit
def split(index: tl.tensor, count: tl.tensor) -> tuple:
    """A flat index as (outer, inner), where inner runs to `count`."""
    return index.to(tl.int64) // count, index % count


@triton.jit
def accurate_dot(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> tl.tensor:
    """total + left @ right. Three TF32 products of high and low halves come close to float32."""
    return tl.dot(left, right, total, input_precision="tf32x3")


@triton.jit
def windowed(
    waveform: tl.tensor,
    starts: tl.tensor,
    live: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    window: tl.tensor,
    PREEMPHASIS: tl.constexpr,
) -> tl.tensor:
    """(frames, offsets) of the pre-emphasised frames at `starts`, in the window's precision.

    Zero where a frame is not `live` or an offset is not `inside`.
    """
    weights = tl.load(window + offsets, inside, 0.0)
    positions, mask = starts[:, None] + offsets[None, :], live[:, None] & inside[None, :]
    samples = tl.load(waveform + positions, mask, 0.0).to(weights.dtype)
    previous = tl.load(waveform + positions - 1, mask & (positions > 0), 0.0).to(weights.dtype)
    return (samples - tl.full((), PREEMPHASIS, weights.dtype) * previous) * weights[None, :]
