"""The interface of every speaker model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Scores, Stream
from spkrec.buffers import Buffers, under, view
from spkrec.errors import InputError
from spkrec.functional.padding import all_pairs, check_range, length_mask, ranks_within
from spkrec.kernels import full_precision, uncompiled
from spkrec.models.parts import Learner, Part
from spkrec.models.stages import Driver, plain_loop


class Gate(NamedTuple):
    """A part of a model's scores that must pass a threshold of its own."""

    part: str  # its name in `Scores.parts`
    against: tuple[str, ...]  # the kinds of trial that set its threshold: "impostor", or edits of the video
    rate: float  # the share of those that may pass
    reason: str  # what a rejection says


@dataclass(frozen=True)
class Example:
    """A test recording for `Model.pictures` to draw."""

    name: str
    batch: Batch  # of this one recording
    waveform: Tensor  # (N,)
    sample_rate: int


class Model(Learner):
    """Scores recordings against entries: speakers, or (speaker, phrase) pairs.

    A new model implements `enroll` and `score_pairs`. It keeps what it learns in `background` and, with a
    row per entry, in `enrolled`; saving, loading and removal then need no more code.
    """

    joint: ClassVar[bool] = False  # entries train against each other, so any change retrains them all

    def setup(self) -> None:
        super().setup()
        self.enrolled = Buffers()

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Learn what all entries share, from other speakers. A model that overrides this has a background."""

    def gates(self) -> list[Gate]:
        """What a trial must pass besides the threshold on its score."""
        return []

    def pictures(self, examples: Mapping[str, Example], entry: int) -> dict[str, Any]:
        """Figures or arrays for TensorBoard, by name.

        `examples` has a test of `entry` under "genuine", and its copies with edited video under their kinds.
        """
        return {}

    def adapt_environment(self, data: Recordings) -> None:
        """Move the background to a new environment, leaving the entries as they are."""
        raise InputError(f"{type(self).__name__} has no background that can follow an environment")

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Append an entry for each label in `data`."""
        raise NotImplementedError

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        """Scores (P,) for pairs (P, 2) of (recording, entry)."""
        raise NotImplementedError

    def keep(self, entries: Tensor) -> None:
        """Drop every entry but these, which take the order given."""
        self.enrolled.keep(entries)

    @property
    def size(self) -> int:
        """The number of entries."""
        return next((len(tensor) for tensor in self.enrolled.tensors().values()), 0)

    def models(self) -> list["Model"]:
        """This model and those it holds."""
        return [module for module in self.modules() if isinstance(module, Model)]

    def parts(self, name: str = "model") -> list[Part]:
        """The pieces that are fitted, cached and saved separately, in the order in which they are fitted."""
        return [self.as_part(name, self.fit_background if self.overrides(Model.fit_background) else None)]

    def _row_buffers(self) -> Iterator[tuple[str, Buffers]]:
        for part in self.parts():
            for path, buffers in part.row_buffers():
                yield f"{part.name}/{path.replace('.', '/')}/", buffers

    def rows(self) -> dict[str, Tensor]:
        """All that enrolment has stored, by the name of the part that holds it."""
        return {
            prefix + name: tensor
            for prefix, buffers in self._row_buffers()
            for name, tensor in buffers.tensors().items()
        }

    def with_rows(self, rows: Mapping[str, Tensor]) -> Self:
        """A copy of this model whose entries are `rows`, as `rows()` gives them. It shares the background."""
        other = view(self, Model)
        for prefix, buffers in other._row_buffers():
            buffers.clear()
            buffers.set(**under(prefix, rows))
        return other

    @uncompiled
    def forward(self, batch: Batch, pairs: Tensor | None = None) -> Scores:
        """Scores (recordings, entries), or (P,) for the given pairs (P, 2) of (recording, entry) only."""
        if not self.size:
            raise InputError("nobody is enrolled")
        if pairs is None:
            scores = self.forward(batch, all_pairs(len(batch), self.size, batch.labels.device))
            return scores.map(lambda values: values.view(len(batch), self.size))
        check_range(pairs[:, 0], len(batch), "recordings")
        check_range(pairs[:, 1], self.size, "entries")
        with full_precision(pairs.device):
            scores = self.score_pairs(batch, pairs)
        heard = self.read(batch).lengths[pairs[:, 0]] > 0
        return Scores.of(scores.value, scores.valid & heard, **scores.parts)

    def pool(self, data: Recordings, max_seconds: float | None = None) -> tuple[Tensor, Tensor]:
        """Join each label's takes end to end, up to `max_seconds`: frames (labels, T, D) and lengths."""
        count = count_labels(data)
        lengths, pieces = data[0].labels.new_zeros(count), []
        limit = max_seconds / frame_period(self.read(data[0])) if max_seconds else torch.inf
        for batch in data:
            values, sizes, _ = self.read(batch)
            labels = batch.labels.repeat_interleave(sizes)
            places = lengths[labels] + ranks_within(labels)
            kept = places + 0.5 < limit  # the half rounds the limit to whole frames
            pieces.append((labels[kept], places[kept], values[length_mask(sizes, values.shape[1])][kept]))
            lengths += labels[kept].bincount(minlength=count)
        frames = values.new_zeros(count, max(int(lengths.max()), 1), values.shape[2])
        for labels, places, rows in pieces:
            frames[labels, places] = rows
        return frames, lengths


def count_labels(data: Recordings) -> int:
    return 1 + max(int(batch.labels.max()) for batch in data if len(batch))


def pooled(data: Recordings) -> Recordings:
    """The same recordings, all under one label."""
    return Mapped(data, lambda batch: replace(batch, labels=torch.zeros_like(batch.labels)))


def label_speakers(data: Recordings) -> Tensor:
    """(labels,): the speaker of each label."""
    speakers = data[0].speakers.new_zeros(count_labels(data))
    for batch in data:
        speakers[batch.labels] = batch.speakers
    return speakers


def frame_period(stream: Stream) -> float:
    """Seconds from one frame to the next, where no silence was removed between them."""
    steps = stream.times.diff()[length_mask(stream.lengths - 1, stream.times.shape[1] - 1)]
    return round(float(steps.median()), 5) if len(steps) else torch.inf
