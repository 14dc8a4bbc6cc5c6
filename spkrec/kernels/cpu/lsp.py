"""Laguerre's method on Chebyshev series, with a series in each float64 lane."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, scratch, transpose
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, any_lane, double, load, maximum, store, where
from spkrec.kernels.cpu.threads import spread


@kernel
def _laguerre_step(series: Array, degree: int, x: Any) -> Any:
    """What to subtract from x to approach a root.

    Clenshaw's recurrence gives the series' value (from b), slope (from d) and second derivative (from e).
    """
    b1 = b2 = d1 = d2 = e1 = e2 = double(0)
    for k in range(degree, 0, -1):
        e1, e2 = 2 * x * e1 - e2 + 4 * d1, e1
        d1, d2 = 2 * x * d1 - d2 + 2 * b1, d1
        b1, b2 = 2 * x * b1 - b2 + load(series, k, 0), b1
    value, slope, curve = x * b1 - b2 + load(series, 0, 0), x * d1 - d2 + b1, x * e1 - e2 + 2 * d1
    root = math.sqrt(maximum((degree - 1) * ((degree - 1) * slope * slope - degree * value * curve), 0))
    return degree * value / (slope + where(slope < 0, 0 - root, root))


@kernel
def _chebyshev_roots(starts: Array, coefficients: Array, max_steps: int, out: Array) -> None:
    degrees = coefficients.shape[1] - 1
    series, roots = scratch(degrees + 1, LANES, np.float64), scratch(degrees, LANES, np.float64)
    for start in starts:
        block = coefficients[start : start + LANES]
        transpose(block, series)
        x = double(1)
        for degree in range(degrees, 0, -1):
            for _ in range(max_steps):
                step = _laguerre_step(series, degree, x)
                x -= step
                if not any_lane(abs(step) > 1e-7):  # cubic convergence: the next step is below 1e-16
                    break
            store(roots, degrees - degree, 0, x)
            b1, b2 = load(series, degree, 0), double(0)
            for k in range(degree - 1, -1, -1):  # divide out the root: Clenshaw's sums are the quotient
                b0 = 2 * x * b1 - b2 + load(series, k, 0)
                store(series, k, 0, b1 if k else b1 * 0.5)
                b1, b2 = b0, b1
        for lane in range(len(block)):
            for k in range(degrees):
                out[start + lane, k] = roots[k, lane]


def chebyshev_roots(series: Tensor, max_steps: int) -> Tensor:
    out = np.empty((len(series), series.shape[1] - 1))
    work = out.size * series.shape[1] * 200
    spread(_chebyshev_roots, np.arange(0, len(series), LANES), work, series, max_steps, out)
    return torch.from_numpy(out)
