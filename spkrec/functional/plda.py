"""Gaussian PLDA: a vector is the mean, plus its speaker's offset, plus noise of a full covariance."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import chunks
from spkrec.functional.scatter import ClassSums, discriminants, shrink

CONVERGED = 1e-5  # EM stops when the speakers' covariance changes by less than this share of the total
SPARSE = 32  # if fewer than 1 in 32 of all pairs are asked for, a matrix product is the slower way


@dataclass(frozen=True)
class Covariances:
    between: Tensor  # (E, E), of the speakers' offsets
    within: Tensor  # (E, E), of the noise


def train_plda(sums: ClassSums, iterations: int = 10, shrinkage: float | None = None) -> Covariances:
    """Estimate both covariances from the classes' moments, in at most `iterations` steps of EM.

    With `shrinkage` 0 this maximises the likelihood. Otherwise the scatter within classes is shrunk before
    EM, and the speakers' covariance after it: see `shrink`.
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
        updated = loadings.T @ prior @ loadings
        change = axes.T @ (updated - between) @ axes / (1 + ratios).outer(1 + ratios).sqrt()
        between, within = updated, (scatter - loadings.T @ products) / total
        if change.abs().max() < CONVERGED:
            break
    return Covariances(shrink(between, sums.classes, shrinkage), within)


def plda_scores(
    tests: Tensor, means: Tensor, counts: Tensor, ratios: Tensor, pairs: Tensor | None = None
) -> Tensor:
    """The log-likelihood ratio that a test (B, E) and all of an entry's takes have one speaker.

    An entry is the mean (M, E) of its `counts` (M,) takes. Vectors are centred, and lie on the axes where
    the noise is white and the speakers have the variances `ratios` (E,): see `discriminants`.
    Returns (B, M), or (P,) for pairs (P, 2) of (test, entry).
    """
    sizes, groups = counts.unique(return_inverse=True)  # entries of one size share their variances
    uncertainty = ratios / (1 + sizes[:, None] * ratios)
    same, other = 1 + uncertainty, 1 + ratios  # the variances of a test by this speaker, and by anyone
    expected = (sizes[:, None] * uncertainty)[groups] * means
    weights = expected / same[groups]
    test_terms = (tests.square() @ (1 / other - 1 / same).T + (other / same).log().sum(1)) / 2  # (B, sizes)
    entry_terms = -torch.linalg.vecdot(weights, expected) / 2
    if pairs is None:  # with these columns added, one product gives the whole score
        left = torch.cat([tests, test_terms, tests.new_ones(len(tests), 1)], 1)
        return left @ torch.cat([weights, F.one_hot(groups, len(sizes)), entry_terms[:, None]], 1).T
    rows, entries = pairs.unbind(1)
    if len(pairs) * SPARSE > len(tests) * len(means):
        products = (tests @ weights.T)[rows, entries]
    else:
        parts = chunks(len(pairs), tests.shape[1], tests)
        products = torch.cat([torch.linalg.vecdot(tests[rows[p]], weights[entries[p]]) for p in parts])
    return products + test_terms[rows, groups[entries]] + entry_terms[entries]
