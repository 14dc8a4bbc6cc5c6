"""Training stages, and the plain loop that drives them.

A step or a model hands each of its stages to a driver. `spkrec.training` has the other driver, which runs
the same stages with loggers, callbacks, checkpoints and ranks.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from spkrec.batch import Batch, Recordings
from spkrec.errors import InputError
from spkrec.models.crops import Crops


class Stage:
    """An iterative piece of training, whose every step is a pass over the data."""

    name: ClassVar[str]
    steps: int  # at most
    done = False

    @property
    def grown(self) -> bool:
        """False while the model has yet to reach its size, so that training must not be cut short."""
        return True

    def step(self, data: Recordings) -> dict[str, Tensor]:
        """Advance once, and return the values to plot."""
        raise NotImplementedError

    def use_optimizer(
        self, optimizer: Callable[..., Optimizer] | None, scheduler: Callable[..., Any] | None
    ) -> None:
        """Receive a run's `optimizer` and `scheduler`. Only a stage that follows gradients needs them."""

    def state(self) -> dict[str, Any] | None:
        """Tensors and numbers for `restore` to resume from. With None, an interrupted stage starts again."""
        return None

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class StatisticsStage(Stage):
    """Gathers statistics that add up over batches and ranks, then updates: EM and LBG."""

    def gather(self, batch: Batch) -> Any:
        """A batch's statistics: a tensor, or a dataclass of tensors that has `+`."""
        raise NotImplementedError

    def update(self, statistics: Any) -> dict[str, Tensor]:
        """Re-estimate from all batches' statistics, set `done` if finished, and return the values to plot."""
        raise NotImplementedError

    def total(self, data: Recordings) -> Any:
        return functools.reduce(operator.add, map(self.gather, data))

    def step(self, data: Recordings) -> dict[str, Tensor]:
        return self.update(self.total(data))


class GradientStage(nn.Module):
    """Minimises a loss over shuffled crops. A run's config may replace its optimiser, schedule and epochs."""

    name: ClassVar[str]

    def __init__(self, crops: Crops, learning_rate: float) -> None:
        super().__init__()
        self.crops, self.learning_rate = crops, learning_rate

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def validate(self) -> dict[str, Tensor]:
        """Values to plot after each epoch. It is called in eval mode."""
        return {}

    def optimizer(self) -> Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate)

    def scheduler(self, optimizer: Optimizer, updates: int) -> LRScheduler | None:
        """A schedule for this many updates in all, which advances after each."""
        return None


# Takes a Stage, a GradientStage or, in a run, any LightningModule, with recordings or crops to train it on.
Driver = Callable[[Any, Any], None]


def plain_loop(stage: Any, data: Recordings) -> None:
    """Train a stage to its end, without Lightning."""
    if isinstance(stage, GradientStage):
        _descend(stage)
    elif isinstance(stage, Stage):
        while not stage.done:
            stage.step(data)
    else:
        raise InputError(f"{type(stage).__name__} needs Lightning: train it in a run, and enrol --from that")


@torch.enable_grad()
def _descend(stage: GradientStage) -> None:
    optimizer, device = stage.optimizer(), next(stage.parameters()).device
    loader = stage.crops.loader()
    scheduler = stage.scheduler(optimizer, stage.crops.epochs * len(loader))
    stage.train()
    for epoch in range(stage.crops.epochs):
        loader.sampler.set_epoch(epoch)  # type: ignore[attr-defined]
        for batch in loader:
            optimizer.zero_grad()
            stage.loss(batch.to(device)).backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
    stage.eval()
