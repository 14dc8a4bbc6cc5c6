"""The features of many recordings, held in shards that are read when needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from spkrec.batch import Batch, Mapped, Stream
from spkrec.data.recording import Entry
from spkrec.files import digest

Streams = dict[str, Stream]


class Take(NamedTuple):
    """What is known of one row of features. It holds no path."""

    speaker: str
    phrase: str | None
    person: str  # who speaks; differs from `speaker` only where a trial list names its enrolments
    origin: str  # the digest of the recording, which its derived rows share
    variant: str  # "" for the recording as it is, "copy" through another channel, or a video edit

    @property
    def entry(self) -> Entry:
        return self.speaker, self.phrase


@dataclass(frozen=True)
class Shard:
    rows: list[int]  # places in `Takes.rows`
    content: Streams | Callable[[], Streams]
    key: str | None = None  # a digest of the content, if it is known

    def streams(self) -> Streams:
        return self.content() if callable(self.content) else self.content


@dataclass(frozen=True)
class Takes:
    rows: list[Take]
    shards: list[Shard]

    def __add__(self, other: "Takes") -> "Takes":
        moved = [Shard([len(self.rows) + row for row in s.rows], s.content, s.key) for s in other.shards]
        return Takes(self.rows + other.rows, self.shards + moved)

    def entries(self) -> list[Entry]:
        return sorted({take.entry for take in self.rows}, key=lambda entry: (entry[0], entry[1] or ""))

    def people(self) -> set[str]:
        return {take.person for take in self.rows}

    def where(self, wanted: Callable[[Take], bool]) -> "Takes":
        """The rows that are wanted. Features are still read only when needed."""
        kept = [row for row, take in enumerate(self.rows) if wanted(take)]
        places, shards = {row: place for place, row in enumerate(kept)}, []
        for shard in self.shards:
            inside = [index for index, row in enumerate(shard.rows) if row in places]
            rows = [places[shard.rows[index]] for index in inside]
            if len(inside) == len(shard.rows):
                shards.append(Shard(rows, shard.content, shard.key))
            elif inside:
                subset = _Subset(shard, torch.tensor(inside))
                content = subset if callable(shard.content) else subset()
                shards.append(Shard(rows, content, shard.key and digest(shard.key, inside)))
        return Takes([self.rows[row] for row in kept], shards)

    def batches(self, device: torch.device, entries: Sequence[Entry] | None = None) -> Mapped:
        """Batches labelled by their place in `entries` or, without any, by their place in `rows`."""
        places = {entry: place for place, entry in enumerate(entries or ())}
        labels = torch.tensor(
            [places[take.entry] for take in self.rows] if entries else range(len(self.rows))
        )
        numbers = {person: int(digest(person)[:15], 16) for person in self.people()}
        speakers = torch.tensor([numbers[take.person] for take in self.rows])
        sources = [(shard, labels[shard.rows], speakers[shard.rows], device) for shard in self.shards]
        keys = [shard.key for shard in self.shards]
        return Mapped(sources, _batch, digest(keys, device.type) if all(keys) else None)

    def tensors(self) -> dict[str, Tensor]:
        """Everything but `rows`, by name, for a model file."""
        tensors = {}
        for index, shard in enumerate(self.shards):
            tensors[f"{index}.rows"] = torch.tensor(shard.rows)
            for name, stream in shard.streams().items():
                tensors |= {f"{index}.{name}.{part}": value for part, value in stream._asdict().items()}
        return tensors

    @classmethod
    def from_tensors(cls, rows: list[Take], tensors: dict[str, Tensor], names: list[str]) -> "Takes":
        def shard(index: int) -> Shard:
            streams = {
                name: Stream(*(tensors[f"{index}.{name}.{p}"] for p in Stream._fields)) for name in names
            }
            return Shard(tensors[f"{index}.rows"].tolist(), streams)

        return cls(rows, [shard(index) for index in range(sum(key.endswith(".rows") for key in tensors))])


@dataclass(frozen=True)
class _Subset:
    """A class and not a closure, so that it can be sent to other ranks."""

    shard: Shard
    inside: Tensor

    def __call__(self) -> Streams:
        return {name: stream.select(self.inside) for name, stream in self.shard.streams().items()}


def _batch(source: tuple[Shard, Tensor, Tensor, torch.device]) -> Batch:
    shard, labels, speakers, device = source
    return Batch(shard.streams(), labels, speakers).to(device)
