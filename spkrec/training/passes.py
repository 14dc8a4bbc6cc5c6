"""A stage's passes over its data in a run: summed over ranks, plotted, and saved for resuming."""

import dataclasses
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from spkrec.batch import Recordings
from spkrec.models.stages import Stage, StatisticsStage
from spkrec.ranks import Ranks
from spkrec.training.checkpoints import Resumption
from spkrec.training.loggers import Curves, titled


@dataclass
class Passes:
    title: str
    stage: Stage
    data: Recordings
    limit: int | None  # of the passes at full size; those that grow the model are always made
    ranks: Ranks
    curves: Curves | None
    resumption: Resumption | None
    ticks: Iterator[int]  # moves the progress bar
    made: int = 0
    made_at_full_size: int = 0

    @property
    def finished(self) -> bool:
        return self.stage.done or (self.limit is not None and self.made_at_full_size >= self.limit)

    def advance(self) -> dict[str, float]:
        """Make one pass, and return its values by the names of their curves."""
        next(self.ticks, None)
        self.made_at_full_size += self.stage.grown
        with torch.no_grad():
            shared = self.ranks.count > 1 and isinstance(self.stage, StatisticsStage)
            values = titled(self.title, self._step_together() if shared else self.stage.step(self.data))
        if self.curves:
            self.curves.plot(values, self.made)
        self.made += 1
        if self.resumption and self.resumption.is_due(last=self.finished):
            self._save(self.resumption)
        return values

    def _step_together(self) -> dict[str, Tensor]:
        """Every rank takes one step however many batches it has, so uneven shares cannot deadlock."""
        assert isinstance(self.stage, StatisticsStage)
        share = self.ranks.share(self.data)

        def summed(value: Any) -> Any:
            if isinstance(value, Tensor):
                return self.ranks.sum(value if len(share) else torch.zeros_like(value))
            return dataclasses.replace(value, **{name: summed(part) for name, part in vars(value).items()})

        return self.stage.update(summed(self.stage.total(share if len(share) else self.data[:1])))

    def _save(self, resumption: Resumption) -> None:
        if state := self.stage.state():
            torch.save({"stage": state, "passes": [self.made, self.made_at_full_size]}, file := io.BytesIO())
            resumption.write(file.getvalue())

    def resume(self, device: torch.device) -> None:
        """Go on from the stage's checkpoint, if it has one."""
        if self.resumption and (content := self.resumption.read()):
            progress = torch.load(io.BytesIO(content), map_location=device, weights_only=True)
            self.stage.restore(progress["stage"])
            self.made, self.made_at_full_size = progress["passes"]
