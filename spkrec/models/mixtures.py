"""Training and keeping Gaussian mixtures, for every model that has some."""

import functools
import operator
from typing import Any, Literal

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.component import Buffers
from spkrec.errors import InputError
from spkrec.functional.em import growth_schedule, maximize, split_components
from spkrec.functional.mixture import Mixture, Statistics, gather_statistics
from spkrec.models.base import pooled
from spkrec.models.stages import Driver, StatisticsStage

Covariance = Literal["diagonal", "full", "shared"]  # shared: one full matrix for all components
EMPTY_BELOW = 0.5  # frames; such a component is refilled from the heaviest


class MixtureTraining(StatisticsStage):
    """EM with splitting, on one mixture for all frames (`count` None) or on a mixture per label."""

    name = "em"

    def __init__(
        self,
        stream: str,
        like: Tensor,
        count: int | None,
        schedule: list[int],
        covariance: Covariance,
        floor: float,
    ) -> None:
        self.stream, self.count, self.schedule = stream, count, schedule
        self.covariance, self.floor = covariance, floor
        self.steps, self.position = len(schedule), 0
        ones = like.new_ones(count or 1, 1, like.shape[-1])
        self.mixtures = Mixture(
            ones[..., 0], 0 * ones, ones if covariance == "diagonal" else ones.diag_embed()
        )

    @property
    def grown(self) -> bool:
        return self.position > 0 and self.mixtures.weights.shape[1] == self.schedule[-1]

    def gather(self, batch: Batch) -> Statistics:
        frames, lengths, _ = batch.streams[self.stream]
        slots = batch.labels if self.count else torch.zeros_like(batch.labels)
        return gather_statistics(frames, lengths, self.mixtures, slots, self.count or 1)

    def update(self, statistics: Statistics) -> dict[str, Tensor]:
        self.mixtures = maximize(statistics, self.mixtures, self.floor, self.covariance == "shared")
        self.position += 1
        self.done = self.position == self.steps
        if not self.done:
            empty = statistics.counts < EMPTY_BELOW
            self.mixtures = split_components(self.mixtures, empty, self.schedule[self.position])
        if self.position == 1:  # the arbitrary start would dwarf the rest of the curve
            return {}
        return {
            "log_likelihood": statistics.log_likelihood.sum() / statistics.counts.sum(),
            "components": torch.tensor(statistics.counts.shape[1]),
        }

    def state(self) -> dict[str, Any]:
        return {"position": self.position, **vars(self.mixtures)}

    def restore(self, state: dict[str, Any]) -> None:
        self.position, self.done = state["position"], state["position"] == self.steps
        self.mixtures = Mixture(state["weights"], state["means"], state["variances"])


def train_mixtures(
    data: Recordings,
    stream: str,
    components: int,
    iterations: int,
    driver: Driver,
    count: int | None = None,
    covariance: Covariance = "diagonal",
    floor: float = 1e-3,
) -> Mixture:
    """One mixture of all frames or, with `count`, a stack with a mixture for each label."""
    schedule = growth_schedule(components, iterations)
    stage = MixtureTraining(stream, data[0].streams[stream].values, count, schedule, covariance, floor)
    driver(stage, data)
    if not stage.mixtures.means.isfinite().all():
        raise InputError("the frames hold NaN or infinite values")
    return stage.mixtures if count else stage.mixtures[0]


def label_statistics(data: Recordings, stream: str, mixture: Mixture, count: int) -> Statistics:
    """Statistics (count,) of each label's frames under one mixture, or under its own of a stack."""
    if mixture.weights.ndim > 1:
        parts = (gather_statistics(*b.streams[stream][:2], mixture, b.labels, count) for b in data)
        return functools.reduce(operator.add, parts)
    totals: list[Tensor] = []
    for batch in data:  # a batch holds few of the labels, so only those are gathered
        labels, slots = batch.labels.unique(return_inverse=True)
        gathered = gather_statistics(*batch.streams[stream][:2], mixture, slots, len(labels)).tensors()
        totals = totals or [part.new_zeros(count, *part.shape[1:]) for part in gathered]
        for total, part in zip(totals, gathered, strict=True):
            total.index_add_(0, labels, part)
    return Statistics(*totals)


def pooled_statistics(data: Recordings, stream: str, mixture: Mixture) -> Statistics:
    """The statistics of all frames under one mixture."""
    return label_statistics(pooled(data), stream, mixture, 1)[0]


def recording_statistics(stream: Stream, mixture: Mixture) -> Statistics:
    """Statistics (B,) of each recording under one mixture."""
    slots = torch.arange(len(stream.lengths), device=stream.lengths.device)
    return gather_statistics(stream.values, stream.lengths, mixture, slots, len(slots))


def store_mixture(buffers: Buffers, mixture: Mixture, prefix: str = "") -> None:
    buffers.set(**{prefix + name: tensor for name, tensor in vars(mixture).items()})


def load_mixture(buffers: Buffers, prefix: str = "") -> Mixture:
    return Mixture(*(buffers[prefix + name] for name in ("weights", "means", "variances")))
