"""Adapting a diagonal mixture to many speakers at once: MAP, MLLR and LIAMAP (Larcher, chapter 2)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.mixture import Mixture, Statistics

VARIANCE_FLOOR = 0.01  # of an adapted variance, as a share of the prior's


def map_adapt(
    prior: Mixture, statistics: Statistics, relevance: float, variances: bool = False, weights: bool = False
) -> Mixture:
    """Adapt the prior's means by MAP and, if asked, its variances and weights.

    In each component, the prior counts as `relevance` frames. The result is a stack of mixtures with the
    leading axes of `statistics`.
    """
    dtype, prior = prior.means.dtype, prior.to(torch.float64)
    counts = statistics.counts[..., None]
    means = (statistics.sums + relevance * prior.means) / (counts + relevance)
    new_variances, new_weights = prior.variances.to(dtype), prior.weights.to(dtype)
    if variances:
        squares = statistics.squares + relevance * (prior.variances + prior.means.square())
        new_variances = squares / (counts + relevance) - means.square()
        new_variances = torch.maximum(new_variances, VARIANCE_FLOOR * prior.variances)
    if weights:
        trust = statistics.counts / (statistics.counts + relevance)
        shares = statistics.counts / statistics.counts.sum(-1, keepdim=True).clamp(min=1e-10)
        new_weights = F.normalize(trust * shares + (1 - trust) * prior.weights, p=1, dim=-1)
    return Mixture(new_weights.expand(means.shape[:-1]), means, new_variances.expand_as(means)).to(dtype)


@dataclass(frozen=True)
class LinearTransform:
    """Larcher's unique linear transform: each component becomes (α μ + β, α² σ²), per dimension."""

    scale: Tensor  # α (..., D)
    shift: Tensor  # β (..., D)

    def __call__(self, mixture: Mixture) -> Mixture:
        scale, shift = self.scale[..., None, :], self.shift[..., None, :]
        means = scale * mixture.means + shift
        return Mixture(mixture.weights.expand(means.shape[:-1]), means, scale.square() * mixture.variances)

    def after(self, first: "LinearTransform") -> "LinearTransform":
        """The one transform that applies `first` and then this one."""
        return LinearTransform(self.scale * first.scale, self.scale * first.shift + self.shift)


def liamap(prior: Mixture, statistics: Statistics, relevance: float) -> LinearTransform:
    """The transform that takes the prior's merged Gaussian to that of its MAP adaptation."""
    mean, variance = prior.merged()
    new_mean, new_variance = map_adapt(prior, statistics, relevance, variances=True).merged()
    scale = (new_variance / variance).sqrt()
    return LinearTransform(scale, new_mean - scale * mean)


def mllr(prior: Mixture, statistics: Statistics, relevance: float) -> Tensor:
    """The affine maps (..., D, D + 1) of the means of one mixture that best fit the statistics.

    `relevance` frames drawn from the prior hold the map near the identity where data are scarce.
    """
    dtype, prior = prior.means.dtype, prior.to(torch.float64)
    dim = prior.means.shape[1]
    extended = F.pad(prior.means, (0, 1), value=1.0)
    occupancy = (statistics.counts + relevance * prior.weights)[..., None] / prior.variances
    residuals = (statistics.sums - statistics.counts[..., None] * prior.means) / prior.variances
    outer = (extended[:, :, None] * extended[:, None]).flatten(1)
    normal = (occupancy.mT @ outer).unflatten(-1, (dim + 1, -1))
    # With D components or fewer, the equations are singular without a ridge.
    ridge = torch.diag_embed(1e-9 * normal.diagonal(dim1=-2, dim2=-1) + 1e-12)
    change = torch.linalg.solve(normal + ridge, (residuals.mT @ extended)[..., None])[..., 0]
    return (change + torch.eye(dim, dim + 1).to(change)).to(dtype)


def apply_mllr(mixture: Mixture, maps: Tensor) -> Mixture:
    """A stack of copies of one mixture, with the means moved by each of the maps (..., D, D + 1)."""
    means = (F.pad(mixture.means, (0, 1), value=1.0).double() @ maps.mT.double()).to(maps.dtype)
    return Mixture(mixture.weights.expand(means.shape[:-1]), means, mixture.variances.expand_as(means))


def linear_scores(ubm: Mixture, means: Tensor, statistics: Statistics) -> Tensor:
    """(B, M): the log-likelihood ratio per frame against the UBM, to first order in the change of the means.

    `means` (M, K, D) are the adapted models', and `statistics` (B,) the tests' under the UBM.
    """
    residuals = statistics.sums - statistics.counts[..., None] * ubm.means
    residuals = residuals / statistics.counts.sum(1).clamp(min=1e-10)[:, None, None]
    return residuals.flatten(1) @ ((means - ubm.means) / ubm.variances).flatten(1).T.double()
