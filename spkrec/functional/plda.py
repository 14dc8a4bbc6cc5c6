"""Gaussian PLDA: a vector is the mean, plus its speaker's offset, plus noise of a full covariance."""

from dataclasses import dataclass

import torch
from torch import Tensor

from spkrec.functional.scatter import ClassSums, discriminants, shrink


@dataclass(frozen=True)
class Covariances:
    between: Tensor  # (E, E), of the speakers' offsets
    within: Tensor  # (E, E), of the noise


def train_plda(sums: ClassSums, iterations: int = 10, shrinkage: float | None = None) -> Covariances:
    """EM from the moments of the classes. With `shrinkage` 0 it tends to the maximum likelihood.

    Otherwise the scatter within classes is shrunk before EM, and the speakers' covariance after it.
    """
    seen = sums.counts > 0
    counts, offsets, total = sums.counts[seen, None], sums.offsets()[seen], sums.counts.sum()
    between, within = sums.between(), shrink(sums.within(), sums.repeats, shrinkage)
    scatter = between * total + within * sums.repeats
    for _ in range(iterations):
        # On these axes every posterior is diagonal, so no speaker needs a matrix of their own.
        ratios, axes = discriminants(between, within)
        variances = 1 / (1 + counts * ratios)
        factors = offsets @ (axes * ratios.sqrt()) * variances  # (C, E), whose prior is N(0, I)
        products = factors.T @ offsets
        moments = factors.T @ (counts * factors) + (counts * variances).sum(0).diag()
        loadings = torch.linalg.solve(moments, products)
        # Estimating the factors' prior as well, and folding it in, makes EM converge far faster.
        prior = (factors.T @ factors + variances.sum(0).diag()) / len(counts)
        between, within = loadings.T @ prior @ loadings, (scatter - loadings.T @ products) / total
    return Covariances(shrink(between, sums.classes, shrinkage), within)


def plda_terms(means: Tensor, counts: Tensor, ratios: Tensor) -> Tensor:
    """(M, 2 E + 1): each entry's log-likelihood ratio, as coefficients of a test's `plda_powers`.

    An entry is the mean (M, E) of its `counts` (M,) takes. Vectors are centred and lie on the axes
    where the noise is white and the speakers have the variances `ratios` (E,): see `discriminants`.
    """
    uncertainty = ratios / (1 + counts[:, None] * ratios)
    expected = counts[:, None] * uncertainty * means
    same, other = 1 + uncertainty, 1 + ratios  # the variances of a test, of this speaker and of anyone
    constant = ((other / same).log() - expected.square() / same).sum(1, keepdim=True)
    return torch.cat([expected / same, (1 / other - 1 / same) / 2, constant / 2], 1)


def plda_powers(tests: Tensor) -> Tensor:
    """(B, E) -> (B, 2 E + 1)."""
    return torch.cat([tests, tests.square(), tests.new_ones(len(tests), 1)], 1)


def plda_scores(tests: Tensor, means: Tensor, counts: Tensor, ratios: Tensor) -> Tensor:
    """(B, M): the log-likelihood ratio that a test (B, E) and all of an entry's takes have one speaker."""
    return plda_powers(tests) @ plda_terms(means, counts, ratios).T
