"""The scatter of a background's vectors, streamed, for every step and model that is fitted on it."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings
from spkrec.errors import InputError
from spkrec.functional.padding import length_mask, masked_mean
from spkrec.functional.scatter import ClassSums
from spkrec.models.base import count_labels
from spkrec.models.stages import Driver, StatisticsStage

MAX_DIMENSIONS = 1024  # wider vectors are first projected on this many principal axes
SUBSPACE_PASSES = 3

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Rows:
    """Reads a stream as labelled vectors: every frame or, if `pooled`, each recording's mean frame."""

    stream: str
    pooled: bool = False

    def count(self, batch: Batch) -> int:
        lengths = batch.streams[self.stream].lengths
        return int((lengths > 0).sum() if self.pooled else lengths.sum())

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Float64 vectors (N, E) and their labels (N,). A recording without frames gives none."""
        frames, lengths, _ = batch.streams[self.stream]
        if self.pooled:
            return masked_mean(frames, lengths)[lengths > 0].double(), batch.labels[lengths > 0]
        return frames[length_mask(lengths, frames.shape[1])].double(), batch.labels.repeat_interleave(lengths)


@dataclass(frozen=True)
class Products:
    count: Tensor  # ()
    sums: Tensor  # (E,)
    products: Tensor  # (E, R): the vectors' second moment, times the basis

    def __add__(self, other: "Products") -> "Products":
        return Products(self.count + other.count, self.sums + other.sums, self.products + other.products)


class SubspaceIteration(StatisticsStage):
    """Turns a random basis (E, R) towards the leading principal axes, and never forms the covariance."""

    name = "principal_axes"
    steps = SUBSPACE_PASSES

    def __init__(self, rows: Rows, basis: Tensor) -> None:
        self.rows, self.basis, self.position = rows, basis, 0

    def gather(self, batch: Batch) -> Products:
        vectors, _ = self.rows(batch)
        return Products(vectors.new_tensor(len(vectors)), vectors.sum(0), vectors.T @ (vectors @ self.basis))

    def update(self, statistics: Products) -> dict[str, Tensor]:
        mean = statistics.sums / statistics.count
        turned = statistics.products / statistics.count - mean.outer(mean @ self.basis)
        variance = (self.basis * turned).sum()
        self.restore({"position": self.position + 1, "basis": torch.linalg.qr(turned).Q})
        return {"variance": variance} if self.position > 1 else {}  # the random start is not orthonormal

    def state(self) -> dict[str, Any]:
        return {"position": self.position, "basis": self.basis}

    def restore(self, state: dict[str, Any]) -> None:
        self.position, self.basis = state["position"], state["basis"]
        self.done = self.position == self.steps


class Summing(StatisticsStage):
    """One pass for the sums of each label's vectors, on a basis if there is one."""

    name = "scatter"
    steps = 1

    def __init__(self, rows: Rows, classes: int, basis: Tensor | None) -> None:
        self.rows, self.classes, self.basis = rows, classes, basis
        self.sums: dict[str, Tensor] = {}

    def gather(self, batch: Batch) -> ClassSums:
        vectors, labels = self.rows(batch)
        return ClassSums.of(vectors if self.basis is None else vectors @ self.basis, labels, self.classes)

    def update(self, statistics: ClassSums) -> dict[str, Tensor]:
        self.restore(vars(statistics))
        return {"variance": statistics.total().trace()}

    def state(self) -> dict[str, Any]:
        return self.sums

    def restore(self, state: dict[str, Any]) -> None:
        self.sums, self.done = dict(state), bool(state)


class Scatter(NamedTuple):
    sums: ClassSums  # of the vectors times the basis
    basis: Tensor | None  # (E, R), for vectors that are too wide to have a covariance matrix

    def projection(self, axes: Tensor, like: Tensor) -> dict[str, Tensor]:
        """A `mean` (E,) and `axes` (E, S) for the original vectors, from axes (R, S) found on the sums."""
        mean = self.sums.mean
        if self.basis is not None:
            mean, axes = self.basis @ mean, self.basis @ axes
        return {"mean": mean.to(like), "axes": axes.to(like)}


def gather_scatter(data: Recordings, rows: Rows, driver: Driver, user: str) -> Scatter:
    """The sums of each label's vectors. `user` is named in refusals."""
    count, like = sum(map(rows.count, data)), data[0].streams[rows.stream].values
    if count < 2:
        raise InputError(f"{user} needs at least two background recordings to learn from")
    basis = None
    if like.shape[2] > MAX_DIMENSIONS:
        generator = torch.Generator().manual_seed(0)
        start = torch.randn(like.shape[2], min(MAX_DIMENSIONS, count - 1), generator=generator)
        search = SubspaceIteration(rows, start.to(like.device, torch.float64))
        driver(search, data)
        basis = search.basis
    summing = Summing(rows, count_labels(data), basis)
    driver(summing, data)
    sums = ClassSums(**summing.sums)
    if not sums.squares.isfinite().all():
        raise InputError(f"{user} was given vectors that hold NaN or infinite values")
    return Scatter(sums, basis)


def require_speakers(sums: ClassSums, user: str) -> None:
    """Refuse sums that cannot tell how speakers differ from each other, and from themselves."""
    if sums.classes < 2:
        raise InputError(f"{user} needs at least two background speakers to learn from")
    rounding = 1e-12 * sums.squares.trace() / sums.counts.sum()
    if not sums.repeats or sums.within().trace() <= rounding:
        raise InputError(
            f"{user} learns how a voice varies, but no background speaker has two different recordings; "
            "add some, or make copies with augment.snr_db=[20]"
        )
