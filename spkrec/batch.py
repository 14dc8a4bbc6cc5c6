"""The values that pass between front ends, models and metrics."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, overload

import torch
from torch import Tensor

from spkrec.functional.padding import close_up, concatenate_padded, free_bytes, zero_padding

RESIDENT_BATCHES = 16  # `Mapped.kept_if_small` holds up to this many batches in memory


class Stream(NamedTuple):
    """One kind of features for a batch of recordings, zero in the padding. T is at least 1."""

    values: Tensor  # (B, T, D)
    lengths: Tensor  # (B,); 0 where a recording lacks this stream
    times: Tensor  # (B, T), the middle of each frame in seconds from the start of the recording

    @staticmethod
    def concatenate(streams: Sequence["Stream"]) -> "Stream":
        return Stream(*map(concatenate_padded, zip(*streams, strict=True)))

    def select(self, rows: Tensor) -> "Stream":
        """The recordings at rows (N,), trimmed to the longest of them."""
        lengths = self.lengths[rows]
        width = max(int(lengths.max()), 1) if len(lengths) else 1
        return Stream(self.values[rows, :width], lengths, self.times[rows, :width])

    def keep_frames(self, keep: Tensor) -> "Stream":
        """Drop the frames where keep (B, T) is false. The rest close up, and keep their times."""
        return Stream(*close_up(self.values, self.times, keep.expand_as(self.times)))

    def head(self, frames: int) -> "Stream":
        """The first `frames` frames of each recording."""
        return Stream(self.values[:, :frames], self.lengths.clamp(max=frames), self.times[:, :frames])

    def spans(self, rows: Tensor, starts: Tensor, size: int | Tensor) -> "Stream":
        """A stream of N spans. Span n has up to `size` frames of recording rows[n], from starts[n] on.

        `rows` and `starts` are (N,), and rows may repeat. `size` is one number, or (N,).
        """
        lengths = (self.lengths[rows] - starts).clamp(max=size).clamp(min=0)
        steps = torch.arange(max(int(lengths.max()), 1), device=starts.device)
        places = rows[:, None], (starts[:, None] + steps).clamp(max=self.times.shape[1] - 1)
        return Stream(zero_padding(self.values[places], lengths), lengths, self.times[places])

    def with_values(self, values: Tensor) -> "Stream":
        """The same frames with other values (B, T, E)."""
        return self._replace(values=zero_padding(values, self.lengths))

    def as_vectors(self, vectors: Tensor) -> "Stream":
        """One frame for each recording, from vectors (B, E). A recording without frames gets none."""
        return self.head(1).with_values(vectors[:, None])

    def to(self, device: torch.device) -> "Stream":
        return Stream(*(tensor.to(device) for tensor in self))


class Columns(NamedTuple):
    """The layout of the D values in each frame of a stream."""

    deltas: int = 0  # a frame is 1 + deltas equal blocks: the values, their slopes, and the slopes of those


@dataclass(frozen=True)
class Batch:
    """B recordings: their streams by name, and who speaks in each."""

    streams: dict[str, Stream]
    labels: Tensor  # (B,), counting from 0: the speaker, or (speaker, phrase) pair, of each recording
    speakers: Tensor  # (B,), any integers; a person has the same one in every split
    columns: dict[str, Columns] = field(default_factory=dict)  # by stream, where the layout is known
    # (B,). A copy at another speed counts as a new speaker; here it has the number of the real person.
    voices: Tensor | None = None

    @classmethod
    def of(
        cls, frames: Tensor, lengths: Tensor, labels: Tensor | None = None, stream: str = "audio"
    ) -> "Batch":
        """A batch from frames (B, T, D) that are 10 ms apart. By default each row is its own speaker."""
        times = (torch.arange(frames.shape[1], device=frames.device) * 0.01).expand(frames.shape[:2])
        labels = (torch.arange(len(frames)) if labels is None else labels).to(frames.device)
        return cls({stream: Stream(frames, lengths.to(frames.device), times)}, labels, labels)

    def __len__(self) -> int:
        return len(self.labels)

    def map(self, change: Callable[[Stream], Stream]) -> "Batch":
        return replace(self, streams={name: change(stream) for name, stream in self.streams.items()})

    def select(self, rows: Tensor) -> "Batch":
        return self.map(lambda stream: stream.select(rows))._relabel(lambda numbers: numbers[rows])

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda stream: stream.to(device))._relabel(lambda numbers: numbers.to(device))

    def _relabel(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        voices = None if self.voices is None else change(self.voices)
        return replace(self, labels=change(self.labels), speakers=change(self.speakers), voices=voices)


Recordings = Sequence[Batch]  # may be lazy; models pass over it as often as they need


class Mapped(Sequence[Batch]):
    """A lazy sequence of batches: item i is `change(source[i])`, computed each time that it is read."""

    def __init__(self, source: Sequence[Any], change: Callable[[Any], Batch]) -> None:
        self.source, self.change = source, change

    def __len__(self) -> int:
        return len(self.source)

    @overload
    def __getitem__(self, index: int) -> Batch: ...
    @overload
    def __getitem__(self, index: slice) -> "Mapped": ...
    def __getitem__(self, index: int | slice) -> "Batch | Mapped":
        if isinstance(index, slice):
            return Mapped(self.source[index], self.change)
        return self.change(self.source[index])

    def kept_if_small(self) -> Recordings:
        """A list of the batches if there are few. Otherwise this lazy sequence, so that memory stays flat."""
        return list(self) if len(self) <= RESIDENT_BATCHES else self


class OnDevice(Mapped):
    """Recordings that lie in main memory or on disk, and move to a device as they are read.

    They stay on a card for later passes, until torch holds half of the memory that the card had free.
    """

    def __init__(self, source: Recordings, device: torch.device) -> None:
        super().__init__(source, functools.partial(Batch.to, device=device))
        self.device, self.kept = device, dict[int, Batch]()

    def __getitem__(self, index: Any) -> Any:
        number = range(len(self))[index]
        if isinstance(number, range):  # the index was a slice
            return Mapped(number, self.__getitem__)
        if number in self.kept:
            return self.kept[number]
        batch = super().__getitem__(number)
        if (
            self.device.type == "cuda"
            and torch.cuda.memory_allocated(self.device) < free_bytes(self.device) / 2
        ):
            self.kept[number] = batch
        return batch


@dataclass(frozen=True)
class Scores:
    """Scores of trials, higher meaning more alike. An invalid one is -inf, so it never wins or accepts."""

    value: Tensor  # float64 (recordings, enrolled), or (pairs,)
    valid: Tensor  # bool, of the same shape
    # Further scores of the same shape. Each becomes a column of scores.csv, and may have a gate.
    parts: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Tensor, valid: Tensor | None = None, **parts: Tensor) -> "Scores":
        """Scores in float64. A value is invalid where `valid` is false or the value is not finite."""
        valid = value.isfinite() if valid is None else valid & value.isfinite()
        return cls(value.double().where(valid, -torch.inf), valid, {k: v.double() for k, v in parts.items()})

    @classmethod
    def concatenate(cls, scores: Sequence["Scores"]) -> "Scores":
        parts = {name: torch.cat([s.parts[name] for s in scores]) for name in scores[0].parts}
        return cls(torch.cat([s.value for s in scores]), torch.cat([s.valid for s in scores]), parts)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Scores":
        return Scores(change(self.value), change(self.valid), {k: change(v) for k, v in self.parts.items()})
