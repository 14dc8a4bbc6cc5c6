"""Building blocks that the kernels share."""

import math
from typing import Any

import numpy as np

from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import (
    LANES,
    binary_exponent,
    four_columns,
    load,
    maximum,
    power_of_two,
    single,
    store,
)

Array = Any  # a NumPy array; Numba infers the rest
LN2 = math.log(2)
CACHE_LINE = 64  # bytes


@kernel
def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of LANES."""
    return (count + LANES - 1) // LANES * LANES


@kernel
def scratch(rows: int, columns: int, dtype: Any) -> Array:
    """A matrix of zeros whose rows are whole vectors and start on cache lines."""
    size = rows * whole_vectors(columns)
    memory = np.zeros(size + CACHE_LINE // 4, dtype)  # with room to skip to the start of a line
    skip = (CACHE_LINE - np.int64(memory.ctypes.data) % CACHE_LINE) % CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(rows, whole_vectors(columns))


@kernel
def exp(x: Any) -> Any:
    """exp(x) in float32 for a vector x <= 0. Results stop at e^-50, because subnormal numbers are slow."""
    x = maximum(-50.0, single(x))
    octave: Any = math.floor(x * (1 / LN2) + 0.5)
    r = x - octave * LN2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * power_of_two(octave)


@kernel
def log(x: Any) -> Any:
    """log(x) for a positive float32 vector. The mantissa m uses the series of 2 atanh((m - 1) / (m + 1))."""
    octave = binary_exponent(x * math.sqrt(2))
    mantissa = x * power_of_two(0 - octave)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    return octave * LN2 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7))))


@kernel
def multiply(left: Array, right: Array, out: Array, depth: int, width: int) -> None:
    """out[:, :width] = left[:, :depth] @ right[:depth, :width], four rows at a time."""
    last = left.shape[0] - 1
    for i0 in range(0, last + 1, 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        for column in range(0, width, LANES):
            sum0 = sum1 = sum2 = sum3 = single(0)
            for k in range(depth):
                row = load(right, k, column)
                sum0 += row * left[np.uintp(i0), k]
                sum1 += row * left[np.uintp(i1), k]
                sum2 += row * left[np.uintp(i2), k]
                sum3 += row * left[np.uintp(i3), k]
            store(out, i0, column, sum0)
            store(out, i1, column, sum1)
            store(out, i2, column, sum2)
            store(out, i3, column, sum3)


@kernel
def transpose(source: Array, out: Array) -> None:
    """Write source.T into the top left of `out`, so that each row of `source` (a frame) gets a lane.

    The last row fills the spare lanes, so nothing of an earlier block stays in them.
    """
    rows, columns = source.shape
    if columns < 4:
        for row in range(whole_vectors(rows)):
            for column in range(columns):
                out[column, row] = source[min(row, rows - 1), column]
        return
    for row in range(0, rows, LANES):
        for step in range(0, columns, 4):
            column = min(step, columns - 4)
            a, b, c, d = four_columns(source, row, column)
            store(out, column, row, a)
            store(out, column + 1, row, b)
            store(out, column + 2, row, c)
            store(out, column + 3, row, d)
