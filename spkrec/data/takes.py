"""The streams of many recordings, held in shards that are read when needed."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkrec.batch import Batch, Columns, Mapped, OnDevice, Stream
from spkrec.buffers import under
from spkrec.data.recording import Entry
from spkrec.data.store import Store, StoredStream
from spkrec.files import digest

Source = Stream | Callable[[], Stream]  # a stream, or a function that reads or makes it
SPEED_MARK = "#speed"  # after a person's name, it marks their copies at another speed


def person_number(name: str) -> int:
    """What stands for a person in `Batch.speakers`."""
    return int(digest(name)[:15], 16)


class Take(NamedTuple):
    """What is known of one row of features. It holds no path."""

    speaker: str
    phrase: str | None
    person: str  # who speaks; differs from `speaker` only where a trial list names its enrolments
    origin: str  # the digest of the recording, which its derived rows share
    variant: str  # "" for the recording as it is, "copy" through another channel, or a video edit
    content: str = ""  # the digest of what the front ends were given

    @property
    def entry(self) -> Entry:
        return self.speaker, self.phrase

    @property
    def genuine(self) -> bool:
        """False for takes with edited video, which set a gate and train nothing."""
        return self.variant in ("", "copy")


@dataclass(frozen=True)
class Shard:
    """Recordings of similar length whose streams are stored together."""

    rows: list[int]  # places in `Takes.rows`
    sources: dict[str, Source]
    key: str | None = None  # a digest of the stored recordings, if they come from the cache
    inside: Tensor | None = None  # which of the stored recordings `rows` are; None is all of them
    selected: dict[str, Stream] = field(default_factory=dict, init=False)  # results of `stream`, for reuse

    def stored(self, name: str) -> Stream:
        """The stream of all the stored recordings, including any that are not among `rows`."""
        source = self.sources[name]
        return source if isinstance(source, Stream) else source()

    def stream(self, name: str) -> Stream:
        """The stream of `rows`."""
        if self.inside is None:
            return self.stored(name)
        if name in self.selected:
            return self.selected[name]
        stream, source = self.stored(name).select(self.inside), self.sources[name]
        # The selection stays in memory only if the stored stream does.
        if not isinstance(source, StoredStream) or source.kept is not None:
            self.selected[name] = stream
        return stream


@dataclass(frozen=True)
class Takes:
    """Labelled rows and their streams. Selecting or joining rows reads no stream."""

    rows: list[Take] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    columns: dict[str, Columns] = field(default_factory=dict)
    recipes: dict[str, str] = field(default_factory=dict)  # by stream, a digest of what made it

    def __add__(self, other: "Takes") -> "Takes":
        if not (self.rows and other.rows):
            return self if self.rows else other
        moved = [replace(shard, rows=[len(self.rows) + row for row in shard.rows]) for shard in other.shards]
        recipes = self.recipes if self.recipes == other.recipes else {}
        return Takes(self.rows + other.rows, self.shards + moved, self.columns | other.columns, recipes)

    def entries(self) -> list[Entry]:
        return sorted({take.entry for take in self.rows}, key=lambda entry: (entry[0], entry[1] or ""))

    def people(self) -> set[str]:
        return {take.person for take in self.rows}

    def where(self, wanted: Callable[[Take], bool]) -> "Takes":
        return self.select([row for row, take in enumerate(self.rows) if wanted(take)])

    def select(self, kept: Sequence[int]) -> "Takes":
        """These rows, in this order. Streams are still read only when needed."""
        places, shards = np.full(len(self.rows), -1), []
        places[list(kept)] = np.arange(len(kept))
        for shard in self.shards:
            rows = places[shard.rows]
            inside = np.flatnonzero(rows >= 0)
            if len(inside) == len(rows):
                shards.append(replace(shard, rows=rows.tolist()))
            elif len(inside):
                stored = torch.from_numpy(inside) if shard.inside is None else shard.inside[inside]
                shards.append(replace(shard, rows=rows[inside].tolist(), inside=stored))
        return replace(self, rows=[self.rows[row] for row in kept], shards=shards)

    def by_speakers(self, count: int) -> Iterator["Takes"]:
        """The rows of `count` speakers at a time, in the order of `entries`."""
        numbers = {name: number for number, name in enumerate(sorted({take.speaker for take in self.rows}))}
        groups = np.array([numbers[take.speaker] // count for take in self.rows])
        for group in range(groups.max() + 1):
            yield self.select(np.flatnonzero(groups == group).tolist())

    def only(self, streams: Collection[str]) -> "Takes":
        """The same rows with only these streams. The others are then neither made nor read."""
        shards = [
            replace(s, sources={n: v for n, v in s.sources.items() if n in streams}) for s in self.shards
        ]
        return replace(self, shards=shards, recipes={n: r for n, r in self.recipes.items() if n in streams})

    def derive(
        self, name: str, source: str, change: Callable[[Stream], Stream], recipe: str | None, store: Store
    ) -> "Takes":
        """The same rows with a stream `name`, which `change` makes from the stream `source` when needed.

        `recipe` is a digest of `change`. Without one, the new stream is not cached.
        """
        recipes = {other: made for other, made in self.recipes.items() if other != name}
        if recipe and store.cache and source in self.recipes:
            recipes[name] = digest(self.recipes[source], recipe)

        def derived(shard: Shard) -> Shard:
            # A cached stream is made for the whole shard, so that other splits and seeds find it there.
            key = digest(recipes[name], shard.key) if name in recipes and shard.key else None
            whole = shard if key else _compacted(shard)
            stream = StoredStream(store, key, lambda: change(whole.stored(source)))
            return replace(whole, sources={**whole.sources, name: stream})

        return replace(self, shards=[derived(shard) for shard in self.shards], recipes=recipes)

    def prepare(self, store: Store, description: str) -> None:
        """Make the streams now. Each rank makes its share, and finds the rest in the cache."""
        for shard in store.progress(description, store.ranks.share(self.shards)):
            for source in shard.sources.values():
                if isinstance(source, StoredStream) and source.pending:
                    source()
        store.ranks.gather(None)

    def fingerprint(self) -> str | None:
        """A digest of the streams and labels, whatever their order and shards. None if it is not known."""
        if any(shard.sources.keys() - self.recipes.keys() for shard in self.shards):
            return None
        return digest(self.recipes, sorted(map(repr, self.rows)))

    def batches(self, device: torch.device, entries: Sequence[Entry] | None = None) -> OnDevice:
        """Batches labelled by their place in `entries` or, without any, by their place in `rows`."""
        places = {entry: place for place, entry in enumerate(entries or ())}
        labels = torch.tensor(
            [places[take.entry] for take in self.rows] if entries else range(len(self.rows))
        )
        numbers = {person: person_number(person) for person in self.people()}
        speakers = torch.tensor([numbers[take.person] for take in self.rows])
        originals = {person: person_number(person.partition(SPEED_MARK)[0]) for person in numbers}
        voices = torch.tensor([originals[take.person] for take in self.rows])
        labelled = [(s, labels[s.rows], speakers[s.rows], voices[s.rows]) for s in self.shards]
        return OnDevice(Mapped(labelled, functools.partial(_batch, self.columns)), device)

    def lengths(self, stream: str) -> Tensor:
        """(rows,): the frames of each row."""
        lengths = torch.zeros(len(self.rows), dtype=torch.long)
        for shard in self.shards:
            stored = shard.stored(stream).lengths
            lengths[shard.rows] = stored if shard.inside is None else stored[shard.inside]
        return lengths

    def tensors(self) -> dict[str, Tensor]:
        """Every shard's streams as named tensors, for a model file. `from_tensors` reads them back."""
        tensors = {}
        for index, shard in enumerate(self.shards):
            tensors[f"{index}.rows"] = torch.tensor(shard.rows)
            for name in shard.sources:
                tensors |= {
                    f"{index}.{name}.{key}": part for key, part in shard.stream(name)._asdict().items()
                }
        return tensors

    @classmethod
    def from_tensors(
        cls, rows: list[Take], tensors: dict[str, Tensor], columns: dict[str, Columns]
    ) -> "Takes":
        shards = []
        for index in range(sum(key.endswith(".rows") for key in tensors)):
            own = under(f"{index}.", tensors)
            sources: dict[str, Source] = {name: Stream(**under(f"{name}.", own)) for name in columns}
            shards.append(Shard(own["rows"].tolist(), sources))
        return cls(rows, shards, columns)


def _compacted(shard: Shard) -> Shard:
    """A shard that stores only the recordings that this one uses."""
    if shard.inside is None:
        return shard
    return Shard(shard.rows, {name: functools.partial(shard.stream, name) for name in shard.sources})


def _batch(columns: dict[str, Columns], labelled: tuple[Shard, Tensor, Tensor, Tensor]) -> Batch:
    shard, labels, speakers, voices = labelled
    return Batch({name: shard.stream(name) for name in shard.sources}, labels, speakers, columns, voices)
