"""Total variability: a recording's component means are the UBM's plus T w, and w is its i-vector.

Everything is in whitened coordinates. A recording is its `counts` (K,) of frames in each component and its
`residuals` (K, D): the sums of those frames less the component's mean, whitened by its covariance.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from spkrec.functional.padding import chunks
from spkrec.kernels import full_precision

RIDGE = 1e-6  # frames; keeps the rows of a component that nobody uses at zero


@dataclass(frozen=True)
class VariabilitySums:
    """Float64 sums over recordings, for one EM step. Symmetric matrices keep one triangle, of P values."""

    recordings: Tensor  # ()
    frames: Tensor  # ()
    moments: Tensor  # (P,): E[w w']
    weighted_moments: Tensor  # (K, P): counts times E[w w']
    products: Tensor  # (K D, R): residuals times E[w]'
    log_likelihood: Tensor  # (), less that under the UBM

    def __add__(self, other: "VariabilitySums") -> "VariabilitySums":
        return VariabilitySums(*map(torch.add, vars(self).values(), vars(other).values()))


class TotalVariability:
    """The matrix T (K, D, R), with the products of it that all recordings share.

    >>> space = TotalVariability(torch.randn(8, 5, 3))
    >>> space.ivectors(torch.rand(2, 8), torch.randn(2, 8, 5)).shape
    torch.Size([2, 3])
    """

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.rank = matrix, matrix.shape[2]
        with full_precision(matrix.device):
            parts = chunks(len(matrix), self.rank**2, matrix)
            self.grams = torch.cat([_pack(matrix[part].mT @ matrix[part]) for part in parts])  # (K, P)

    def ivectors(self, counts: Tensor, residuals: Tensor) -> Tensor:
        """Counts (B, K) and residuals (B, K, D) -> the posterior means of w (B, R)."""
        means = []
        with full_precision(counts.device):
            for part in self._groups(counts):
                precisions, projections = self._posteriors(counts[part], residuals[part])
                for rows in chunks(len(precisions), self.rank**2, counts):
                    factors = self._factors(precisions[rows])
                    half = torch.linalg.solve_triangular(factors, projections[rows, :, None], upper=False)
                    means.append(torch.linalg.solve_triangular(factors.mT, half, upper=True)[..., 0])
        return torch.cat(means)

    def gather(self, counts: Tensor, residuals: Tensor) -> VariabilitySums:
        """The E step, on counts (B, K) and residuals (B, K, D)."""
        with full_precision(counts.device):
            sums = (self._gather(counts[part], residuals[part]) for part in self._groups(counts))
            return functools.reduce(VariabilitySums.__add__, sums)

    def maximize(self, sums: VariabilitySums) -> "TotalVariability":
        """The M step. T also absorbs the i-vectors' covariance, which makes EM converge far faster."""
        products = sums.products.view(self.matrix.shape)
        ridge = RIDGE * torch.eye(self.rank).to(products)
        prior = torch.linalg.cholesky(_unpack(sums.moments / sums.recordings, self.rank))
        rows = []
        for part in chunks(len(products), self.rank**2, products):
            factors = torch.linalg.cholesky(_unpack(sums.weighted_moments[part], self.rank) + ridge)
            rows.append(torch.cholesky_solve(products[part].mT, factors).mT @ prior)
        return TotalVariability(torch.cat(rows).to(self.matrix.dtype))

    def _groups(self, counts: Tensor) -> list[slice]:
        """Recordings enough for large matrix products, whose precisions still take little memory."""
        return list(chunks(len(counts), self.grams.shape[1], counts, scale=32 if counts.is_cpu else 1))

    def _posteriors(self, counts: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """What the frames add to w's precision (B, P), and to its precision times its mean (B, R)."""
        counts, residuals = counts.to(self.matrix.dtype), residuals.to(self.matrix.dtype)
        return counts @ self.grams, residuals.flatten(1) @ self.matrix.flatten(0, 1)

    def _factors(self, precisions: Tensor) -> Tensor:
        """(B, P) -> the Cholesky factors (B, R, R) of the posterior precisions."""
        whole = _unpack(precisions, self.rank)
        whole.diagonal(dim1=1, dim2=2).add_(1)
        return torch.linalg.cholesky_ex(whole.mT).L

    def _gather(self, counts: Tensor, residuals: Tensor) -> VariabilitySums:
        precisions, projections = self._posteriors(counts, residuals)
        identity, pieces = torch.eye(self.rank).to(precisions), []
        for rows in chunks(len(counts), self.rank**2, counts):
            factors = self._factors(precisions[rows])
            roots = torch.linalg.solve_triangular(factors, identity, upper=False)
            whitened = roots @ projections[rows, :, None]
            means = roots.mT @ whitened
            moments = _pack(torch.baddbmm(means * means.mT, roots.mT, roots))
            gains = whitened.square().sum((1, 2)) / 2 - factors.diagonal(dim1=1, dim2=2).log().sum(1)
            pieces.append((means[..., 0], moments, gains))
        means, moments, gains = map(torch.cat, zip(*pieces, strict=True))
        heard = counts.sum(1) > 0
        return VariabilitySums(
            heard.sum().double(),
            counts.sum(dtype=torch.float64),
            (heard.to(moments) @ moments).double(),
            (counts.to(moments).T @ moments).double(),
            (residuals.to(means).flatten(1).T @ means).double(),
            gains.sum(dtype=torch.float64),
        )


@functools.lru_cache
def _triangle(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where a triangle's values lie in a flat matrix (P,), and a matrix's values in the triangle (R R,)."""
    with torch.inference_mode(False):
        rows, columns = torch.tril_indices(size, size)
        places = torch.empty(size, size, dtype=torch.long)
        places[rows, columns] = places[columns, rows] = torch.arange(len(rows))
        return (rows * size + columns).to(device), places.flatten().to(device)


def _pack(symmetric: Tensor) -> Tensor:
    places = _triangle(symmetric.shape[-1], symmetric.device)[0]
    return symmetric.flatten(-2).gather(-1, places.expand(*symmetric.shape[:-2], -1))


def _unpack(triangles: Tensor, size: int) -> Tensor:
    places = _triangle(size, triangles.device)[1]
    return triangles.gather(-1, places.expand(*triangles.shape[:-1], -1)).unflatten(-1, (size, size))
