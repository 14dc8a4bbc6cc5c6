"""Checkpoints of unfinished stages. They lie in the cache, so any job that needs the stage resumes it."""

import io
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from spkrec.data.cache import Cache
from spkrec.ranks import Ranks
from spkrec.training.loggers import Curves
from spkrec.training.modules import PassModule

CHECKPOINT_SECONDS = 2.0


@dataclass(eq=False)
class Resumption(Checkpoint):
    """Saves after an epoch, at most every few seconds, with the stage's curves so far."""

    cache: Cache
    key: str
    curves: Curves
    ranks: Ranks

    def __post_init__(self) -> None:
        self.first_point, self.saved_at, self.saved = len(self.curves.points), time.monotonic(), False
        self.content: bytes | None = None  # a checkpoint that has yet to be written

    def restore(self, module: LightningModule, folder: Path, device: torch.device) -> Path | None:
        """Resume a pass module. For any other, return the file that Lightning resumes it from."""
        found = self.ranks.from_first(self.cache.read("checkpoints", self.key) if self.ranks.first else None)
        if found is None:
            return None
        content, self.saved = found[0]["content"].numpy().tobytes(), True
        self.curves.replay(found[1])
        if isinstance(module, PassModule):
            module.resume(torch.load(io.BytesIO(content), map_location=device, weights_only=True))
            return None
        (folder / "resumed.ckpt").write_bytes(content)
        return folder / "resumed.ckpt"

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        late = time.monotonic() - self.saved_at > CHECKPOINT_SECONDS
        if not self.ranks.from_first(late or (self.saved and trainer.should_stop)):
            return
        self.content, self.saved_at, self.saved = _content(trainer, module), time.monotonic(), True

    def _write(self, *_: Any) -> None:
        """Not at the epoch's end, since Lightning gives the loggers that epoch's values only afterwards."""
        if self.content and self.ranks.first:
            stored = {"content": torch.from_numpy(np.frombuffer(self.content, np.uint8).copy())}
            self.cache.write("checkpoints", self.key, stored, self.curves.points[self.first_point :])
        self.content = None

    on_train_epoch_start = on_train_end = on_exception = _write  # type: ignore[assignment]


def _content(trainer: Trainer, module: LightningModule) -> bytes | None:
    """None for a stage that cannot resume, and on all but the first of a gradient stage's ranks."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "stage.ckpt"
        if not isinstance(module, PassModule):
            trainer.save_checkpoint(path)
        elif progress := module.progress():
            torch.save(progress, path)
        return path.read_bytes() if path.exists() else None
