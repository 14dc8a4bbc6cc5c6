"""Line spectral pairs (Mechhoud 2.1.2.2)."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.kernels import primitive, uncompiled

MAX_STEPS = 12  # Laguerre's method needs about four; clustered roots need more
ONE_WAY_DEGREE = 16


def _evaluate(series: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The value and two derivatives at x of the Chebyshev series (terms, ...), by Clenshaw's recurrence."""
    b1 = b2 = d1 = d2 = e1 = e2 = torch.zeros_like(x)
    twice = 2 * x
    for coefficient in series.unbind()[:0:-1]:
        e1, e2 = twice * e1 - e2 + 4 * d1, e1
        d1, d2 = twice * d1 - d2 + 2 * b1, d1
        b1, b2 = twice * b1 - b2 + coefficient, b1
    return x * b1 - b2 + series[0], x * d1 - d2 + b1, x * e1 - e2 + 2 * d1


def _divide(series: Tensor, root: Tensor) -> Tensor:
    """The series (terms, N) over (x - root), up to a factor: Clenshaw's partial sums."""
    sums = [torch.zeros_like(root), series[-1]]
    for coefficient in series.unbind()[-2:0:-1]:
        sums.append(2 * root * sums[-1] - sums[-2] + coefficient)
    return torch.stack([sums[-1] / 2, *sums[-2:0:-1]])


@primitive(torch.float64, triton=True)
def chebyshev_roots(series: Tensor, max_steps: int) -> Tensor:
    """The falling roots (N, n) of Chebyshev series (N, n + 1) whose roots all lie in (-1, 1).

    From the right of all real roots, Laguerre's method reaches the largest and never passes it. That one
    is divided out and the search goes on, so no root is missed however close its neighbour is.
    """
    remaining, x, roots = series.T.contiguous(), torch.ones_like(series[:, 0]), []
    for degree in range(series.shape[1] - 1, 0, -1):
        for _ in range(max_steps if degree > 2 else 1):  # a step is exact for lines and parabolas
            value, slope, curve = _evaluate(remaining, x)
            root = (
                ((degree - 1) * ((degree - 1) * slope.square() - degree * value * curve)).clamp(min=0).sqrt()
            )
            x = x - degree * value / (slope + root.copysign(slope))
        roots.append(x)
        remaining = _divide(remaining, x)
    return torch.stack(roots, 1)


def _falling_roots(series: Tensor) -> Tensor:
    """Each division adds error to the roots still to come, so a long series is searched from both ends."""
    roots, degree = chebyshev_roots(series, MAX_STEPS), series.shape[1] - 1
    if degree <= ONE_WAY_DEGREE:
        return roots
    mirrored = series * (-1) ** torch.arange(degree + 1, device=series.device)
    rising = -chebyshev_roots(mirrored, MAX_STEPS)
    return torch.cat([roots[:, : degree // 2], rising.flip(1)[:, degree // 2 :]], 1)


@functools.lru_cache
def _series_maps(order: int, device: torch.device) -> list[Tensor]:
    """Matrices from (1, a_1 … a_p) to P and Q (eq. 2.9, 2.10), less fixed roots, as series in cos ω."""
    with torch.inference_mode(False):
        a = F.pad(torch.eye(order + 1, dtype=torch.float64), (0, 1))
        p, q = a + a.flip(1), a - a.flip(1)
        signs = (-1.0) ** torch.arange(order + 2)
        over_one_plus, over_one_minus = (lambda c: (c * signs).cumsum(1) * signs), (lambda c: c.cumsum(1))
        q = over_one_minus(q)
        p, q = (p, over_one_plus(q)) if order % 2 else (over_one_plus(p), q)
        halves = [p[:, : (order + 1) // 2 + 1].flip(1), q[:, : order // 2 + 1].flip(1)]
        return [
            torch.cat([half[:, :1] / 2, half[:, 1:]], 1).to(device) for half in halves if half.shape[1] > 1
        ]


@uncompiled
def lpc_to_lsp(coefficients: Tensor) -> Tensor:
    """A stable predictor a_1 to a_p (..., p) -> its line spectral frequencies (..., p), rising in (0, π).

    >>> lpc_to_lsp(torch.zeros(3)) / torch.pi
    tensor([0.2500, 0.5000, 0.7500])
    """
    order = coefficients.shape[-1]
    a = coefficients.reshape(-1, order).double()
    cosines = torch.empty_like(a)
    for parity, matrix in enumerate(_series_maps(order, a.device)):
        series = torch.addmm(matrix[0], a, matrix[1:])
        roots = _falling_roots(series.detach())
        if series.requires_grad:  # a Newton step from the root has the root's gradient
            value, slope, _ = _evaluate(series.T[..., None], roots)
            roots = roots - (value - value.detach()) / slope.detach()
        cosines[:, parity::2] = roots
    return cosines.acos().to(coefficients.dtype).view_as(coefficients)


def lsp_to_lpc(frequencies: Tensor) -> Tensor:
    """The inverse of `lpc_to_lsp`, by eq. 2.8."""
    order = frequencies.shape[-1]
    z = torch.exp(-2j * torch.pi * torch.fft.rfftfreq(2 * order + 2, dtype=torch.float64)).to(
        frequencies.device
    )
    sections = 1 - 2 * frequencies.double().cos()[..., None] * z + z * z
    p, q = sections[..., 0::2, :].prod(-2), sections[..., 1::2, :].prod(-2) * (1 - z)
    p, q = (p, q * (1 + z)) if order % 2 else (p * (1 + z), q)
    return torch.fft.irfft((p + q) / 2)[..., 1 : order + 1].to(frequencies.dtype)
