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
    """Run so many programs on the device of the first argument, which is a tensor.

    Outputs must be contiguous and on that device. Inputs are copied if they are not: torch indexes a card's
    tensors with indices on the CPU, but Triton refuses them.
    """
    if not programs:
        return
    first = arguments[0]
    assert isinstance(first, Tensor)
    ready = [
        value.to(first.device).contiguous() if isinstance(value, Tensor) else value for value in arguments
    ]
    with torch.cuda.device_of(first):
        kernel[(programs,)](*ready, **constants)


def dot_tile(size: int, largest: int) -> int:
    """The power of two that covers `size`, up to `largest`. Triton's matrix product needs at least 16."""
    return min(max(triton.next_power_of_2(size), 16), largest)


@triton.jit
def split(index: tl.tensor, count: tl.tensor) -> tuple:
    """divmod(index, count), with the quotient in 64 bits so that offsets made from it cannot overflow."""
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
    """The samples at `offsets` in the frames at `starts`, pre-emphasised and windowed: (frames, offsets).

    They have the window's precision, and are zero where a frame is not `live` or an offset not `inside`.
    """
    weights = tl.load(window + offsets, inside, 0.0)
    positions, mask = starts[:, None] + offsets[None, :], live[:, None] & inside[None, :]
    samples = tl.load(waveform + positions, mask, 0.0).to(weights.dtype)
    previous = tl.load(waveform + positions - 1, mask & (positions > 0), 0.0).to(weights.dtype)
    return (samples - tl.full((), PREEMPHASIS, weights.dtype) * previous) * weights[None, :]
