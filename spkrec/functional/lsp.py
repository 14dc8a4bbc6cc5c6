"""Line spectral pairs (Mechhoud 2.1.2.2)."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import pad_to
from spkrec.kernels import primitive, uncompiled

MAX_STEPS = 12  # Laguerre's method needs about four; clustered roots need more
ONE_WAY_DEGREE = 16  # above it, roots are searched for from both ends


@functools.lru_cache
def _operators(degree: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The numbers 0 to `degree`, and three matrices (3, degree + 1, degree + 1).

    A Chebyshev series times these gives the series itself, its first derivative and its second.
    """
    with torch.inference_mode(False):
        identity = np.eye(degree + 1)
        derived = [np.polynomial.chebyshev.chebder(identity, times).T for times in range(3)]
        matrices = [pad_to(torch.tensor(matrix), identity.shape) for matrix in derived]
        return torch.arange(degree + 1.0).double().to(device), torch.stack(matrices).to(device)


def _polynomials(x: Tensor, orders: Tensor) -> Tensor:
    """T_k(x) = cos(k acos x), for x (..., 1) and each k in orders (K,) -> (..., K)."""
    return x.clamp(-1, 1).acos_().mul(orders).cos_()


def _divide(series: Tensor, root: Tensor) -> Tensor:
    """Divide series (N, terms) by (x - root) for roots (N, 1), up to a factor, by Clenshaw's recurrence."""
    coefficients = series.split(1, 1)
    sums = [torch.zeros_like(root), coefficients[-1]]
    for coefficient in coefficients[-2:0:-1]:
        sums.append((coefficient - sums[-2]).addcmul_(root, sums[-1], value=2))
    return torch.cat([sums[-1] / 2, *sums[-2:0:-1]], 1)


@primitive(torch.float64, triton=True)
def chebyshev_roots(series: Tensor, max_steps: int) -> Tensor:
    """The roots (N, n), largest first, of Chebyshev series (N, n + 1) whose roots all lie in (-1, 1).

    From the right of all real roots, Laguerre's method reaches the largest and never passes it. That one
    is divided out and the search goes on, so no root is missed however close its neighbour is.
    """
    x, roots = series.new_ones(len(series), 1), []
    for degree in range(series.shape[1] - 1, 0, -1):
        orders, derivatives = _operators(degree, series.device)
        with_derivatives = series @ derivatives  # (3, N, terms)
        for _ in range(max_steps if degree > 2 else 1):  # a step is exact for lines and parabolas
            value, slope, curve = (with_derivatives * _polynomials(x, orders)).sum(2, keepdim=True).unbind()
            radicand = slope.square().addcmul_(value, curve, value=-degree / max(degree - 1, 1))
            root = radicand.clamp_(min=0).sqrt_().copysign_(slope)
            x = x.addcdiv(value, slope.add(root, alpha=degree - 1), value=-degree)
        roots.append(x)
        series = _divide(series, x)
    return torch.cat(roots, 1)


def _falling_roots(series: Tensor) -> Tensor:
    """`chebyshev_roots`, from both ends for a long series: each division adds error to the later roots."""
    roots, degree = chebyshev_roots(series, MAX_STEPS), series.shape[1] - 1
    if degree <= ONE_WAY_DEGREE:
        return roots
    mirrored = series * (-1) ** torch.arange(degree + 1, device=series.device)
    rising = -chebyshev_roots(mirrored, MAX_STEPS)
    return torch.cat([roots[:, : degree // 2], rising.flip(1)[:, degree // 2 :]], 1)


@functools.lru_cache
def _series_maps(order: int, device: torch.device) -> list[Tensor]:
    """Matrices that map (1, a_1 … a_p) to Chebyshev series in cos ω: one for P, one for Q (eq. 2.9, 2.10).

    The roots at z = ±1, which do not depend on the predictor, are divided out.
    """
    with torch.inference_mode(False):
        a = F.pad(torch.eye(order + 1, dtype=torch.float64), (0, 1))
        p, q = a + a.flip(1), a - a.flip(1)
        signs = (-1.0) ** torch.arange(order + 2)
        # Dividing by 1 - 1/z is a running sum of the coefficients. For 1 + 1/z, their signs alternate.
        q = q.cumsum(1)
        if order % 2:
            q = (q * signs).cumsum(1) * signs
        else:
            p = (p * signs).cumsum(1) * signs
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
        if series.requires_grad:  # a Newton step of length zero keeps the root and gives it its gradient
            orders, derivatives = _operators(roots.shape[1], a.device)
            value, slope, _ = (
                (series @ derivatives)[:, :, None] * _polynomials(roots[..., None], orders)
            ).sum(3)
            roots = roots - (value - value.detach()) / slope.detach()
        cosines[:, parity::2] = roots
    return cosines.acos().to(coefficients.dtype).view_as(coefficients)


def lsp_to_lpc(frequencies: Tensor) -> Tensor:
    """Line spectral frequencies (..., p) -> the predictor (..., p), by eq. 2.8. It inverts `lpc_to_lsp`."""
    order = frequencies.shape[-1]
    z = torch.exp(-2j * torch.pi * torch.fft.rfftfreq(2 * order + 2, dtype=torch.float64)).to(
        frequencies.device
    )
    sections = 1 - 2 * frequencies.double().cos()[..., None] * z + z * z
    p, q = sections[..., 0::2, :].prod(-2), sections[..., 1::2, :].prod(-2) * (1 - z)
    p, q = (p, q * (1 + z)) if order % 2 else (p * (1 + z), q)
    return torch.fft.irfft((p + q) / 2)[..., 1 : order + 1].to(frequencies.dtype)
