"""The speaker and password levels of Larcher's system (chapter 2), and how they are trained.

Both are stored as changes to the UBM, so that they follow it into a new environment. A level is a dict:

    scale, shift   (..., D)     for LIAMAP, a linear transform of the UBM: Larcher's f1 or, for a state, f3
    offsets        (..., K, D)  for MAP, what is added to the UBM's means
    gaussians      (..., N)     which of the UBM's components a state keeps
    weights        (..., N)     their re-estimated weights
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Stream
from spkrec.functional.adaptation import LinearTransform, liamap, map_adapt
from spkrec.functional.decoding import equal_segments, path_arcs, path_occupancy
from spkrec.functional.mixture import Mixture, Statistics, gather_statistics
from spkrec.functional.padding import take_frames
from spkrec.models.base import count_labels
from spkrec.models.stages import Stage

SUPERVECTOR_RELEVANCE = 1.0

Level = dict[str, Tensor]
Adaptation = Literal["liamap", "map"]
# (batch, the states of its entries) -> each recording's score and path under its own entry
Aligner = Callable[[Batch, Mixture], tuple[Tensor, Tensor]]


def rows_of(level: Mapping[str, Tensor], rows: Tensor | slice) -> Level:
    return {name: tensor[rows] for name, tensor in level.items()}


def mixtures_of(ubm: Mixture, level: Mapping[str, Tensor]) -> Mixture:
    """The stack of mixtures that a level stands for."""
    if "gaussians" in level:
        kept = ubm[level["gaussians"].long()]
        ubm = Mixture(level["weights"], kept.means, kept.variances)
    if "scale" in level:
        return LinearTransform(level["scale"], level["shift"])(ubm)
    means = ubm.means + level["offsets"]
    return Mixture(ubm.weights.expand(means.shape[:-1]), means, ubm.variances.expand_as(means))


def adapt(
    ubm: Mixture, parent: Level | None, statistics: Statistics, how: Adaptation, relevance: float
) -> Level:
    """Adapt the mixtures of `parent`, or without one the UBM. The result is a level: a change to the UBM."""
    prior = ubm if parent is None else mixtures_of(ubm, parent)
    if how == "map":
        return {"offsets": map_adapt(prior, statistics, relevance).means - ubm.means}
    transform = liamap(prior, statistics, relevance)
    if parent is not None:
        transform = transform.after(LinearTransform(parent["scale"], parent["shift"]))
    return {"scale": transform.scale, "shift": transform.shift}


def supervectors(ubm: Mixture, statistics: Statistics) -> Tensor:
    """(..., K * D) of length 1: the direction in which the frames pull the UBM's means."""
    offsets = map_adapt(ubm, statistics, SUPERVECTOR_RELEVANCE).means - ubm.means
    return F.normalize((offsets * ubm.variances.rsqrt()).flatten(-2), dim=-1)


def state_durations(paths: Tensor, states: int) -> Tensor:
    """(B, states): how many frames of paths (B, T) each state has."""
    return path_occupancy(paths, states).sum(1)


def state_segments(frames: Tensor, paths: Tensor, states: int) -> tuple[Tensor, Tensor]:
    """Cut frames (B, T, D) along left-to-right paths (B, T) into (B * states, U, D), with lengths."""
    lengths = state_durations(paths, states)
    steps = torch.arange(max(int(lengths.max()), 1), device=frames.device)
    positions = ((lengths.cumsum(1) - lengths)[..., None] + steps).clamp(max=frames.shape[1] - 1)
    return take_frames(frames, positions.flatten(1)).view(-1, len(steps), frames.shape[2]), lengths.flatten()


def relabelled(data: Recordings, labels: Tensor) -> Recordings:
    """The same recordings, with each label n replaced by labels[n]."""
    return Mapped(data, lambda batch: replace(batch, labels=labels[batch.labels]))


def only_takes(data: Recordings, wanted: Callable[[Batch], Tensor]) -> Recordings:
    """The recordings that `wanted` marks (B,), in batches of which none is empty."""
    chosen = [(number, wanted(batch).nonzero()[:, 0]) for number, batch in enumerate(data)]
    kept = [(number, rows) for number, rows in chosen if len(rows)]
    return Mapped(kept, lambda item: data[item[0]].select(item[1])).kept_if_small()


def some_labels(data: Recordings, most: int) -> Recordings:
    """The recordings of at most `most` labels, evenly spaced and counted from 0 again."""
    count = count_labels(data)
    step = math.ceil(count / most)
    kept = only_takes(data, lambda batch: batch.labels % step == 0)
    return relabelled(kept, torch.arange(count, device=data[0].labels.device) // step)


def whole_entries(data: Recordings, count: int, size: int) -> list[Batch]:
    """Regroup the recordings of `count` labels, so that each batch has all the takes of `size` labels.

    Batch i has the labels from i * size on, and counts them from 0.
    """
    groups: list[list[Batch]] = [[] for _ in range(0, count, size)]
    for batch in data:
        numbers = batch.labels // size
        for number in numbers.unique().tolist():
            groups[number].append(batch.select(numbers == number))
    return [
        Batch(
            {name: Stream.concatenate([part.streams[name] for part in parts]) for name in parts[0].streams},
            torch.cat([part.labels for part in parts]) % size,
            torch.cat([part.speakers for part in parts]),
        )
        for parts in groups
    ]


@dataclass(frozen=True)
class StateRecipe:
    """How a state's frames become its mixture: adapt, re-estimate weights, keep the heaviest Gaussians."""

    states: int
    gaussians: int
    adaptation: Adaptation
    relevance: float
    weight_relevance: float

    def estimate(self, ubm: Mixture, speakers: Level, frames: Tensor, paths: Tensor, labels: Tensor) -> Level:
        """The states of E entries as a level (E, states).

        `speakers` has a row for each entry. Frames (B, T, D) are aligned by paths (B, T), and labels (B,)
        give each recording's entry.
        """
        parent = {name: tensor.repeat_interleave(self.states, 0) for name, tensor in speakers.items()}
        segments, lengths = state_segments(frames, paths, self.states)
        slots = (labels[:, None] * self.states + torch.arange(self.states, device=labels.device)).flatten()

        def gather(level: Level) -> Statistics:
            mixtures = mixtures_of(ubm, level)
            return gather_statistics(segments, lengths, mixtures, slots, len(mixtures.means))

        level = adapt(ubm, parent, gather(parent), self.adaptation, self.relevance)
        shares = gather(level).counts.to(ubm.weights) + self.weight_relevance * ubm.weights
        weights, kept = shares.topk(min(self.gaussians, len(ubm.weights)))
        if "offsets" in level:
            level["offsets"] = take_frames(level["offsets"], kept)
        level |= {"gaussians": kept.short(), "weights": F.normalize(weights, p=1, dim=1)}
        return {name: tensor.unflatten(0, (-1, self.states)) for name, tensor in level.items()}


class SegmentalTraining(Stage):
    """Starts from equal segments, then alternates adaptation and Viterbi. Its data is `whole_entries`.

    Statistics for every Gaussian of every state are large, so each group of entries is finished in turn.
    """

    name = "passwords"

    def __init__(
        self,
        recipe: StateRecipe,
        ubm: Mixture,
        speakers: list[Level],
        stream: str,
        align: Aligner,
        steps: int,
    ) -> None:
        self.recipe, self.ubm, self.speakers, self.stream, self.align = recipe, ubm, speakers, stream, align
        self.steps, self.passes = steps, 0
        self.levels: list[Level] = []
        self.paths: list[Tensor] = []  # -1 throughout for a take that is too short

    def step(self, data: Recordings) -> dict[str, Tensor]:
        levels, paths, scores, counts = [], [], [], []
        for group, batch in enumerate(data):
            frames, lengths, _ = batch.streams[self.stream]
            if self.paths:
                path = self.paths[group]
            else:
                path = equal_segments(lengths, frames.shape[1], self.recipe.states)
            levels.append(self.recipe.estimate(self.ubm, self.speakers[group], frames, path, batch.labels))
            score, path = self.align(batch, mixtures_of(self.ubm, levels[-1]))
            paths.append(path)
            scores.append(score[score.isfinite()].sum())
            counts.append((path >= 0).sum())
        self.levels, self.paths, self.passes = levels, paths, self.passes + 1
        self.done = self.passes >= self.steps
        return {"log_likelihood": torch.stack(scores).sum() / torch.stack(counts).sum().clamp(min=1)}


def transition_tables(
    arcs: Tensor, paths: list[Tensor], conditions: list[Tensor], count: int, relevance: float
) -> Tensor:
    """Log probabilities (1 + count, arcs) of the allowed arcs (S, S), from paths (B, T).

    The first table is the static one, counted on every frame. Table v is counted on the frames whose
    condition (B, T) is v, and smoothed by `relevance` departures from each state under the static table.
    """
    parts = [path_arcs(*pair, 1 + count, len(arcs)) for pair in zip(paths, conditions, strict=True)]
    taken = torch.stack(parts).sum(0)
    static = F.normalize(taken.sum(0) + arcs, p=1, dim=1)
    tables = torch.cat([static[None], F.normalize(taken[1:] + relevance * static, p=1, dim=2)])
    return tables[:, arcs].log()
