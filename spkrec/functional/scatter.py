"""The scatter of vectors within and between classes, and the projections that follow from it."""

from dataclasses import dataclass

import torch
from torch import Tensor

PRIOR_SAMPLES = 20  # chosen on tuning pairs, with i-vectors of 150 values and supervectors of thousands
MAX_SHARE = 0.9  # even a few samples show the widest directions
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
    """Move a covariance (E, E) by `share` of the way to one that has its median variance in every direction.

    With no share, that target counts as PRIOR_SAMPLES for each dimension, beside the real `samples`.
    The median is of the eigenvalues that the samples can reach; a few wide directions do not move it.
    """
    size, variances = len(covariance), torch.linalg.eigvalsh(covariance).flip(0)
    level = variances[: int(samples)].median().maximum(1e-3 * variances.mean())
    if share is None:
        share = min(PRIOR_SAMPLES * size / (PRIOR_SAMPLES * size + float(samples)), MAX_SHARE)
    return covariance.lerp(level * torch.eye(size).to(covariance), max(share, FLOOR))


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
