"""Gaussian mixtures (Mechhoud 3.2.2), stacked on leading axes: likelihoods and sufficient statistics."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from spkrec.functional import likelihood
from spkrec.functional.padding import check_range, chunks
from spkrec.kernels import uncompiled

NEVER = -1e30  # the log of a zero weight; -inf would turn zero monomials into NaN


@dataclass(frozen=True)
class Statistics:
    """Posterior-weighted float64 sums, which add across chunks, files and ranks.

    They are gathered about a centre and only then moved to the origin, so an offset costs no precision.
    """

    counts: Tensor  # (..., K)
    sums: Tensor  # (..., K, D)
    squares: Tensor  # (..., K, D), or (..., K, D, D) for full covariances
    log_likelihood: Tensor  # (...)

    def tensors(self) -> list[Tensor]:
        return [self.counts, self.sums, self.squares, self.log_likelihood]

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*(a + b for a, b in zip(self.tensors(), other.tensors(), strict=True)))

    def __getitem__(self, index: Any) -> "Statistics":
        return Statistics(*(tensor[index] for tensor in self.tensors()))

    def unflatten(self, *shape: int) -> "Statistics":
        return Statistics(*(tensor.unflatten(0, shape) for tensor in self.tensors()))


@dataclass(frozen=True)
class Mixture:
    """The parameters of one mixture or of a stack of them."""

    weights: Tensor  # (..., K)
    means: Tensor  # (..., K, D)
    variances: Tensor  # (..., K, D), or (..., K, D, D) for full covariances

    @property
    def full(self) -> bool:
        """Whether the covariances are full matrices."""
        return self.variances.ndim > self.means.ndim

    @property
    def spreads(self) -> Tensor:
        """(..., K, D): the diagonals of the covariances, whether those are diagonal or full."""
        return self.variances.diagonal(dim1=-2, dim2=-1) if self.full else self.variances

    def __getitem__(self, index: Any) -> "Mixture":
        return Mixture(self.weights[index], self.means[index], self.variances[index])

    def to(self, *args: Any, **options: Any) -> "Mixture":
        return Mixture(
            *(tensor.to(*args, **options) for tensor in (self.weights, self.means, self.variances))
        )

    def flatten(self) -> "Mixture":
        """All leading axes as one."""
        last = self.weights.ndim - 1
        return Mixture(
            *(tensor[None].flatten(0, last) for tensor in (self.weights, self.means, self.variances))
        )

    def merged(self) -> tuple[Tensor, Tensor]:
        """The mean and variances (..., D) of the whole mixture."""
        weights = self.weights[..., None]
        mean = (weights * self.means).sum(-2)
        return mean, (weights * (self.spreads + (self.means - mean[..., None, :]).square())).sum(-2)

    def centre(self) -> Tensor:
        """(..., D): the mixture's mean, without gradient. Frames are taken relative to it, for precision."""
        return (self.weights[..., None] * self.means).sum(-2).detach()

    def terms(self) -> Tensor:
        """(F, 2): the pairs of axes whose products the log density is made of (see `likelihood`)."""
        return _terms(self.means.shape[-1], self.full, self.means.device)

    def coefficients(self, centre: Tensor) -> Tensor:
        """(..., K, F): each weighted log density as a polynomial in frame - centre (see `likelihood`)."""
        means, dim = self.means - centre[..., None, :], self.means.shape[-1]
        if self.full:
            factor = torch.linalg.cholesky_ex(self.variances.double()).L
            precision = torch.cholesky_inverse(factor)
            rows, columns = self.terms()[dim:-1].unbind(1)
            linear = (precision * means[..., None, :]).sum(-1)
            quadratic = precision[..., rows, columns] * torch.where(rows == columns, -0.5, -1.0)
            log_determinant = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        else:
            linear, quadratic = means / self.variances, self.variances.reciprocal() * -0.5
            log_determinant = self.variances.log().sum(-1)
        log_weights = self.weights.clamp(min=1e-37).log().masked_fill_(self.weights <= 0, NEVER)
        exponent = log_determinant + dim * math.log(2 * math.pi) + (linear * means).sum(-1)
        constant = log_weights.sub(exponent, alpha=0.5)
        return torch.cat([linear, quadratic, constant[..., None]], -1).to(dtype=means.dtype)


@functools.lru_cache
def _terms(dim: int, full: bool, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        axes = torch.arange(dim)
        linear = torch.stack([axes, torch.full_like(axes, dim)])
        quadratic = torch.triu_indices(dim, dim) if full else axes.expand(2, dim)
        return torch.cat([linear, quadratic, torch.full((2, 1), dim)], 1).T.contiguous().to(device)


def _same_precision(frames: Tensor, mixtures: Mixture) -> tuple[Tensor, Mixture]:
    """Frames and mixtures in one dtype of at least 32 bits, after a check that their dimensions agree."""
    if frames.shape[-1] != mixtures.means.shape[-1]:
        raise ValueError(f"frames have {frames.shape[-1]} dimensions, the mixture {mixtures.means.shape[-1]}")
    dtype = torch.promote_types(torch.promote_types(frames.dtype, mixtures.means.dtype), torch.float32)
    if frames.dtype == mixtures.weights.dtype == mixtures.means.dtype == mixtures.variances.dtype == dtype:
        return frames, mixtures
    return frames.to(dtype), mixtures.to(dtype)


@uncompiled
def frame_log_likelihoods(frames: Tensor, lengths: Tensor, mixtures: Mixture, pairs: Tensor) -> Tensor:
    """(P, T, S): log-likelihoods of frames (B, T, D) under each of a model's S mixtures; zero in padding.

    `mixtures` is a stack (M, S), and pairs (P, 2) are (recording, model).
    """
    frames, mixtures = _same_precision(frames, mixtures)
    centres = mixtures.centre().mean(1)
    coefficients = mixtures.coefficients(centres[:, None])
    return likelihood.log_likelihoods(frames, lengths, centres, coefficients, mixtures.terms(), pairs)


def mean_log_likelihoods(frames: Tensor, lengths: Tensor, mixtures: Mixture, pairs: Tensor) -> Tensor:
    """Float64 (P,): the mean log-likelihood per frame under mixtures (M,), for (recording, mixture) pairs."""
    order = pairs[:, 1].argsort(stable=True)  # so that a chunk prepares few mixtures
    totals = frames.new_zeros(len(pairs), dtype=torch.float64)
    for part in chunks(len(pairs), frames.shape[1], frames, scale=4):
        recordings, models = pairs[order[part]].unbind(1)
        used, models = models.unique_consecutive(return_inverse=True)
        values = frame_log_likelihoods(
            frames, lengths, mixtures[used, None], torch.stack([recordings, models], 1)
        )
        totals[order[part]] = values.sum((1, 2), dtype=torch.float64)
    return totals / lengths[pairs[:, 0]].clamp(min=1)


def likeliest_components(frames: Tensor, lengths: Tensor, mixture: Mixture, count: int) -> Tensor:
    """(B, T, count): the components of one mixture that fit each frame best."""
    frames, mixture = _same_precision(frames.detach(), mixture)
    centre, count = mixture.centre(), min(count, len(mixture.weights))
    coefficients = mixture.coefficients(centre).detach()
    return likelihood.top_components(frames, lengths, centre, coefficients, mixture.terms(), count)


def selected_log_likelihoods(
    frames: Tensor, lengths: Tensor, mixtures: Mixture, pairs: Tensor, selection: Tensor, centre: Tensor
) -> Tensor:
    """As `mean_log_likelihoods` for diagonal mixtures, on the components in selection (B, T, C) only."""
    frames, mixtures = _same_precision(frames, mixtures)
    centre = centre.to(frames.dtype)
    totals = likelihood.selected_totals(
        frames, lengths, centre, mixtures.coefficients(centre), selection, pairs
    )
    return totals / lengths[pairs[:, 0]].clamp(min=1)


@uncompiled
def gather_statistics(
    frames: Tensor,
    lengths: Tensor,
    mixtures: Mixture,
    slots: Tensor,
    count: int,
    weights: Tensor | None = None,
) -> Statistics:
    """Statistics (count,) of frames (B, T, D), with recording b added to slots[b].

    `mixtures` is one mixture for all slots, or a stack with one for each. `weights` (B, T) scale frames.
    """
    check_range(slots, count, "slots")
    shared = mixtures.weights.ndim == 1
    frames, mixtures = _same_precision(frames, mixtures[None] if shared else mixtures)
    models = torch.zeros_like(slots) if shared else slots
    weights = frames.new_ones(frames.shape[:2]) if weights is None else weights.to(frames.dtype)
    centres, terms, dim = mixtures.centre(), mixtures.terms(), frames.shape[2]
    coefficients = mixtures.coefficients(centres)
    moments, log_likelihood = likelihood.moments(
        frames, lengths, weights, centres, coefficients, terms, models, slots, count
    )
    # The moments are about each mixture's centre. Move them to the origin.
    first, second, totals = moments.tensor_split([dim, -1], -1)
    centres, counts = centres.double()[:, None], totals[..., 0]
    sums = first + totals * centres
    if not mixtures.full:
        return Statistics(counts, sums, second + centres * (first + sums), log_likelihood)
    rows, columns = terms[dim:-1].unbind(1)
    squares = second.new_zeros(*counts.shape, dim, dim)
    squares[..., rows, columns] = squares[..., columns, rows] = second
    squares = squares + centres[..., None] * sums[..., None, :] + first[..., None] * centres[..., None, :]
    return Statistics(counts, sums, squares, log_likelihood)
