"""The scatter of vectors within and between classes, and the projections that follow from it."""

from dataclasses import dataclass

import torch
from torch import Tensor

FLOOR = 1e-6  # the least shrinkage, so that a direction in which nothing varies can still be inverted


@dataclass(frozen=True)
class ClassSums:
    """Float64 sums of labelled vectors, which add across batches and ranks."""

    counts: Tensor  # (C,); a class may be empty
    sums: Tensor  # (C, E)
    squares: Tensor  # (E, E), over all classes

    @classmethod
    def of(cls, vectors: Tensor, labels: Tensor, classes: int) -> "ClassSums":
        """From vectors (N, E) and their labels (N,), which are below `classes`."""
        vectors = vectors.double()
        sums = vectors.new_zeros(classes, vectors.shape[1]).index_add_(0, labels, vectors)
        return cls(labels.bincount(minlength=classes).double(), sums, vectors.T @ vectors)

    def __add__(self, other: "ClassSums") -> "ClassSums":
        return ClassSums(self.counts + other.counts, self.sums + other.sums, self.squares + other.squares)

    @property
    def mean(self) -> Tensor:
        return self.sums.sum(0) / self.counts.sum()

    @property
    def classes(self) -> Tensor:
        """How many are not empty."""
        return (self.counts > 0).sum()

    @property
    def repeats(self) -> Tensor:
        """The vectors beyond the first of each class: the degrees of freedom of `within`."""
        return self.counts.sum() - self.classes

    def offsets(self) -> Tensor:
        """(C, E): each class's sum about the mean of all."""
        return self.sums - self.counts[:, None] * self.mean

    def total(self) -> Tensor:
        """(E, E): the covariance of all vectors."""
        return self.squares / self.counts.sum() - self.mean.outer(self.mean)

    def between(self) -> Tensor:
        """(E, E): the covariance of the classes' means, each weighted by its count."""
        offsets = self.offsets()
        return offsets.T @ (offsets / self.counts.clamp(min=1)[:, None]) / self.counts.sum()

    def within(self) -> Tensor:
        """(E, E): the unbiased covariance about each class's own mean."""
        return (self.total() - self.between()) * self.counts.sum() / self.repeats


def shrink(covariance: Tensor, samples: Tensor, share: float | None = None) -> Tensor:
    """Move a covariance (E, E) by `share` of the way to the multiple of the identity with the same trace.

    With no share, it is the oracle approximating one (Chen and others, 2010): near 1 for few `samples`
    of many dimensions, and near 0 for many.
    """
    size, level, power = len(covariance), covariance.diagonal().mean(), covariance.square().mean()
    excess = (power - level**2 / size).clamp(min=torch.finfo(power.dtype).tiny)
    weight = (power + level**2) / ((samples + 1) * excess) if share is None else level.new_tensor(share)
    return covariance.lerp(level * torch.eye(size).to(covariance), weight.clamp(FLOOR, 1))


def whitening(covariance: Tensor) -> Tensor:
    """The matrix (E, E) by which row vectors of this covariance are multiplied to have the identity."""
    identity = torch.eye(len(covariance)).to(covariance)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance).T, identity, upper=True)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The variances (E,), largest first, and their axes as columns (E, E), with reproducible signs."""
    variances, axes = torch.linalg.eigh(covariance)
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return variances.flip(0), (axes * signs).flip(1)


def discriminants(between: Tensor, within: Tensor) -> tuple[Tensor, Tensor]:
    """LDA: the ratios of variance (E,), largest first, and the columns (E, E) that make `within` white."""
    white = whitening(within)
    ratios, axes = principal_axes(white.T @ between @ white)
    return ratios.clamp(min=0), white @ axes
