"""Where streams are kept between passes: in memory while they are few, and then in the cache."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spkrec.batch import Stream
from spkrec.data.cache import Cache
from spkrec.ranks import Ranks

RESIDENT_BYTES = 256 << 20

Progress = Callable[[str, Sequence[Any]], Iterable[Any]]


def no_progress(description: str, items: Sequence[Any]) -> Iterable[Any]:
    return items


@dataclass
class Store:
    """Where a job's streams go. The first RESIDENT_BYTES also stay in memory; without a cache, all do."""

    cache: Cache | None = None
    progress: Progress = no_progress
    ranks: Ranks = field(default_factory=Ranks)  # they divide the making of streams that go to the cache
    resident: int = 0  # the bytes of all streams made or read so far


class StoredStream:
    """A stream of one shard. It is read from the cache, or made, when it is first called for."""

    def __init__(self, store: Store, key: str | None, make: Callable[[], Stream]) -> None:
        self.cache = store.cache if key else None
        self.key = key or ""
        self.pending: tuple[Store, Callable[[], Stream]] | None = store, make
        self.kept: Stream | None = None

    def __call__(self) -> Stream:
        if self.pending:
            stream = self._first_time(*self.pending)
            self.pending = None  # without `make`, this object can be pickled for a DataLoader's workers
            return stream
        if self.kept is not None:
            return self.kept
        assert self.cache is not None
        return Stream(**self.cache.reread("features", self.key))

    def _first_time(self, store: Store, make: Callable[[], Stream]) -> Stream:
        if self.cache and (found := self.cache.read("features", self.key)):
            tensors, _ = found
            stream = Stream(**tensors)
        else:
            stream = make()
            if self.cache:
                self.cache.write("features", self.key, stream._asdict())
        store.resident += stream.values.nbytes
        if self.cache is None or store.resident <= RESIDENT_BYTES:
            self.kept = stream
        return stream
