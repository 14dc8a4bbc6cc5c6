"""Checkpoints of unfinished stages. They lie in the cache, so any job that needs the stage resumes it."""

import time
from dataclasses import dataclass

import torch

from spkrec.data.cache import Cache
from spkrec.ranks import Ranks
from spkrec.training.loggers import Curves

CHECKPOINT_SECONDS = 2.0


@dataclass
class Resumption:
    """One stage's checkpoint, with its curves so far. Only the first rank touches the file."""

    cache: Cache
    key: str
    curves: Curves
    ranks: Ranks

    def __post_init__(self) -> None:
        self.first_point, self.saved_at, self.saved = len(self.curves.points), time.monotonic(), False

    def read(self) -> bytes | None:
        """What an earlier job wrote, if anything. Its curves are shown again."""
        found = self.ranks.from_first(self.cache.read("checkpoints", self.key) if self.ranks.first else None)
        if found is None:
            return None
        tensors, points = found
        self.saved = True
        self.curves.replay(points)
        return tensors["content"].numpy().tobytes()

    def is_due(self, last: bool) -> bool:
        """Every few seconds, and after the `last` epoch of a stage that has been saved before."""
        late = time.monotonic() - self.saved_at > CHECKPOINT_SECONDS
        due = self.ranks.from_first(late or (self.saved and last))
        if due:
            self.saved_at, self.saved = time.monotonic(), True
        return due

    def write(self, content: bytes) -> None:
        if self.ranks.first:
            stored = {"content": torch.frombuffer(bytearray(content), dtype=torch.uint8)}
            self.cache.write("checkpoints", self.key, stored, self.curves.points[self.first_point :])
