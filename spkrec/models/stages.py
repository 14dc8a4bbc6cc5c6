"""Training stages, and the plain loop that drives them.

A model orders its own stages and hands each to a driver. `spkrec.training` has the other driver, which
runs the same steps in Lightning for logs, checkpoints and ranks.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings


class Stage:
    """An iterative piece of training. Its attributes are all its state."""

    name: ClassVar[str]
    steps: int  # at most
    done = False
    reuse_key: str | None = None  # set on costly stages that depend on nothing but this key and their data

    def step(self, data: Recordings) -> dict[str, Tensor]:
        """Advance once, and return the values to plot."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """Tensors and numbers that `restore` resumes from; needed only with a `reuse_key`."""
        raise NotImplementedError

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class StatisticsStage(Stage):
    """Gathers statistics that add up over batches and ranks, then updates: EM and LBG."""

    def gather(self, batch: Batch) -> Any:
        raise NotImplementedError

    def update(self, statistics: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def total(self, data: Recordings) -> Any:
        return functools.reduce(operator.add, map(self.gather, data))

    def step(self, data: Recordings) -> dict[str, Tensor]:
        return self.update(self.total(data))


class GradientStage(Stage):
    """Minimises a loss with Adam. A step is an epoch."""

    def __init__(self, parameters: list[Tensor], learning_rate: float, epochs: int) -> None:
        self.optimizer = torch.optim.Adam(parameters, learning_rate, fused=True)
        self.steps, self.epoch = epochs, 0

    def losses(self, data: Recordings) -> Iterator[Tensor]:
        """One epoch's losses. The parameters are updated between them."""
        raise NotImplementedError

    def finish_epoch(self) -> dict[str, Tensor]:
        """A place to validate, and to set `done` early."""
        return {}

    def step(self, data: Recordings) -> dict[str, Tensor]:
        seen = []
        with torch.enable_grad():
            for loss in self.losses(data):
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                seen.append(loss.detach())
        self.epoch += 1
        self.done = self.epoch >= self.steps
        with torch.no_grad():
            return {"loss": torch.stack(seen).mean(), **self.finish_epoch()}


Driver = Callable[[Stage, Recordings], None]


def plain_loop(stage: Stage, data: Recordings) -> None:
    while not stage.done:
        stage.step(data)
