"""Laguerre's method on Chebyshev series, with a series in each thread."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import launch

SERIES = 128  # in one program: one for each of its threads, so that no two threads update the same series
SETTLED = tl.constexpr(1e-7)  # convergence is cubic, so the step after one this small is lost in rounding


@triton.jit
def _laguerre_step(
    series: tl.tensor, stride: tl.tensor, live: tl.tensor, degree: tl.tensor, x: tl.tensor
) -> tl.tensor:
    """What to subtract from x to approach a root.

    Clenshaw's recurrence gives the series' value (from b), slope (from d) and second derivative (from e).
    """
    zero = tl.zeros_like(x)
    b1, b2, d1, d2, e1, e2 = zero, zero, zero, zero, zero, zero
    for done in range(degree):
        e1, e2 = 2 * x * e1 - e2 + 4 * d1, e1
        d1, d2 = 2 * x * d1 - d2 + 2 * b1, d1
        b1, b2 = 2 * x * b1 - b2 + tl.load(series + (degree - done) * stride, live, 1.0), b1
    value, slope, curve = x * b1 - b2 + tl.load(series, live, 0.0), x * d1 - d2 + b1, x * e1 - e2 + 2 * d1
    root = tl.sqrt(tl.maximum((degree - 1) * ((degree - 1) * slope * slope - degree * value * curve), 0.0))
    return tl.where(live, degree * value / (slope + tl.where(slope < 0, -root, root)), 0.0)


@triton.jit
def _chebyshev_roots(
    scratch: tl.tensor,
    roots: tl.tensor,
    count: tl.tensor,
    max_steps: tl.tensor,
    DEGREE: tl.constexpr,
    SERIES: tl.constexpr,
) -> None:
    n = tl.program_id(0).to(tl.int64) * SERIES + tl.arange(0, SERIES)
    series, stride, live = scratch + n, tl.full((), count, tl.int64), n < count
    x = tl.full((SERIES,), 1.0, tl.float64)
    for found in range(DEGREE):
        degree, steps_left = DEGREE - found, tl.full((), max_steps, tl.int32)
        while steps_left > 0:
            step = _laguerre_step(series, stride, live, degree, x)
            x -= step
            moving = tl.max((tl.abs(step) > SETTLED).to(tl.int32))
            steps_left = (steps_left - 1) * moving  # Triton has no `break`
        tl.store(roots + n * DEGREE + found, x, live)
        # Divide the root out in place: Clenshaw's partial sums are the quotient's coefficients.
        b1, b2 = tl.load(series + degree * stride, live, 0.0), tl.zeros_like(x)
        for done in range(degree):
            k = degree - 1 - done
            b1, b2 = 2 * x * b1 - b2 + tl.load(series + k * stride, live, 0.0), b1
            tl.store(series + k * stride, tl.where(k == 0, b2 / 2, b2), live)
        tl.debug_barrier()


def chebyshev_roots(series: Tensor, max_steps: int) -> Tensor:
    count, degree = len(series), series.shape[1] - 1
    scratch = series.T.clone(memory_format=torch.contiguous_format)  # neighbouring threads read neighbours
    roots = series.new_empty(count, degree)
    launch(
        _chebyshev_roots,
        triton.cdiv(count, SERIES),
        scratch,
        roots,
        count,
        max_steps,
        DEGREE=degree,
        SERIES=SERIES,
    )
    return roots
