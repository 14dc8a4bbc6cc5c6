"""Block matching on bytes, a few pixels of a row at a time."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.threads import spread

STRIP = 8  # pixels compared at once
_intrinsic: Any = intrinsic  # callers leave out the first argument, which its type hints do not know


@_intrinsic
def _strip_cost(typing: Any, pixels: Any, first: Any, second: Any, pitch: Any, rows: Any, width: Any) -> Any:
    """The sum of squared differences between two strips of `width` <= STRIP pixels in a flat array.

    It reads STRIP bytes of each row. Numba would widen bytes to 64 bits, so this is written in LLVM.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        first, second, pitch, rows, width = args[1:]
        narrow, wide = (ir.VectorType(ir.IntType(bits), STRIP) for bits in (8, 32))
        sums = cgutils.alloca_once(builder, wide)
        builder.store(ir.Constant(wide, None), sums)
        with cgutils.for_range(builder, rows) as loop:
            step = builder.mul(loop.index, pitch)
            places = (builder.gep(data, [builder.add(start, step)]) for start in (first, second))
            loaded = (builder.load(builder.bitcast(at, narrow.as_pointer()), align=1) for at in places)
            gap = builder.sub(*(builder.zext(row, wide) for row in loaded))
            builder.store(builder.add(builder.load(sums), builder.mul(gap, gap)), sums)
        lane = wide.element
        limit = builder.insert_element(ir.Constant(wide, None), builder.trunc(width, lane), lane(0))
        limits = builder.shuffle_vector(limit, limit, ir.Constant(wide, None))
        used = builder.icmp_signed("<", ir.Constant(wide, list(range(STRIP))), limits)
        add_lanes = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(lane, [wide]), f"llvm.vector.reduce.add.v{STRIP}i32"
        )
        return builder.call(add_lanes, [builder.select(used, builder.load(sums), ir.Constant(wide, None))])

    return types.int32(pixels, *[types.int64] * 5), generate


@kernel
def _compare(pixels: Array, block: int, window: int, pitch: int, height: int, width: int, out: Array) -> None:
    """Fill out (S, S) with the cost of each displacement of a block within its search window.

    `block` and `window` are the offsets of their top left pixels in `pixels`, whose rows lie `pitch` apart.
    """
    for dy in range(len(out)):
        for dx in range(len(out)):
            moved, cost = window + dy * pitch + dx, 0
            for x in range(0, width, STRIP):
                cost += _strip_cost(pixels, block + x, moved + x, pitch, height, width - x)
            out[dy, dx] = cost


@kernel
def _block_costs(
    items: Array, images: Array, pairs: Array, corners: Array, height: int, width: int, out: Array
) -> None:
    radius, (_, rows, columns) = out.shape[2] // 2, images.shape
    tall, wide = height + 2 * radius, width + 2 * radius + STRIP
    copies = np.empty((2, tall, wide), np.uint8)
    pixels, copied = images.ravel(), copies.ravel()
    for p in items:
        for n in range(corners.shape[1]):
            top, left = corners[p, n, 0] - radius, corners[p, n, 1] - radius
            if top >= 0 and left >= 0 and top + tall <= rows and left + wide <= columns:
                block = (pairs[p, 0] * rows + top + radius) * columns + left + radius
                window = (pairs[p, 1] * rows + top) * columns + left
                _compare(pixels, block, window, columns, height, width, out[p, n])
                continue
            for side in range(2):  # near a border: copy, repeating the outermost pixels
                for y in range(tall):
                    row = images[pairs[p, side], min(max(top + y, 0), rows - 1)]
                    for x in range(wide):
                        copies[side, y, x] = row[min(max(left + x, 0), columns - 1)]
            _compare(copied, radius * wide + radius, tall * wide, wide, height, width, out[p, n])


def block_costs(images: Tensor, pairs: Tensor, corners: Tensor, size: tuple[int, int], radius: int) -> Tensor:
    out = torch.empty(*corners.shape[:2], 2 * radius + 1, 2 * radius + 1)
    work = out.numel() * size[0] * size[1]
    spread(_block_costs, np.arange(len(pairs)), work, images, pairs, corners, *size, out)
    return out
