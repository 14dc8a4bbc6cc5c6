"""Stages as Lightning modules. The algorithms are the stages' own."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from spkrec.batch import Batch, Recordings
from spkrec.models.crops import Crops
from spkrec.models.stages import GradientStage, Stage, StatisticsStage
from spkrec.ranks import Ranks

Maker = (
    Callable[..., Any] | None
)  # an optimiser or a scheduler from the config, which still needs its subject


class _Plotting(LightningModule):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title

    @property
    def watched(self) -> bool:
        """Whether anything may read the Trainer's metrics."""
        return True

    def plot(self, values: dict[str, Any], step: int) -> None:
        """Show values to the callbacks and the loggers. `self.log` alone would add a chart of the epoch."""
        named = {f"{self.title}/{name}": float(value) for name, value in values.items()}
        if self.watched:
            self.log_dict(named, logger=False, batch_size=1)
        for logger in self.loggers if named and self.trainer.is_global_zero else ():
            logger.log_metrics(named, step)
            logger.save()


class PassModule(_Plotting):
    """An epoch has one step: a pass of the stage over all the data."""

    def __init__(self, title: str, stage: Stage, data: Recordings, ranks: Ranks, limit: int | None) -> None:
        """`limit` caps the passes at full size; those that grow the model are always made."""
        super().__init__(title)
        self.automatic_optimization = False
        self.stage, self.data, self.ranks, self.limit = stage, data, ranks, limit
        self.passes = self.passes_grown = 0

    @property
    def finished(self) -> bool:
        return self.stage.done or (self.limit is not None and self.passes_grown >= self.limit)

    @functools.cached_property
    def watched(self) -> bool:
        """spkrec's own callbacks read no metrics, and logging them would cost more than a small pass."""
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return any(not type(callback).__module__.startswith("spkrec.") for callback in callbacks)

    def configure_optimizers(self) -> None:
        """Lightning then supplies one that does nothing."""

    def train_dataloader(self) -> list[int]:
        return [0]

    def training_step(self, *_: Any) -> None:
        self.passes_grown += self.stage.grown
        with torch.no_grad():
            shared = self.ranks.count > 1 and isinstance(self.stage, StatisticsStage)
            values = self._step_together() if shared else self.stage.step(self.data)
        self.optimizers().step()  # type: ignore[union-attr]  # it counts the steps, which callbacks go by
        self.plot(values, self.passes)
        self.passes += 1
        if self.finished:
            self.trainer.should_stop = True

    def _step_together(self) -> dict[str, Tensor]:
        """Every rank takes one step however many batches it has, so uneven shares cannot deadlock."""
        assert isinstance(self.stage, StatisticsStage)
        share = self.ranks.share(self.data)

        def summed(value: Any) -> Any:
            if isinstance(value, Tensor):
                return self.ranks.sum(value if len(share) else torch.zeros_like(value))
            return dataclasses.replace(value, **{name: summed(part) for name, part in vars(value).items()})

        return self.stage.update(summed(self.stage.total(share if len(share) else self.data[:1])))

    def progress(self) -> dict[str, Any] | None:
        """What `resume` needs, if the stage can be resumed."""
        state = self.stage.state()
        return state and {"stage": state, "passes": [self.passes, self.passes_grown]}

    def resume(self, progress: dict[str, Any]) -> None:
        self.stage.restore(progress["stage"])
        self.passes, self.passes_grown = progress["passes"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = self.progress()


class GradientModule(_Plotting):
    def __init__(self, title: str, stage: GradientStage, optimizer: Maker, scheduler: Maker) -> None:
        super().__init__(title)
        self.stage, self.make_optimizer, self.make_scheduler = stage, optimizer, scheduler
        self.losses: list[Tensor] = []

    def configure_optimizers(self) -> Any:
        make = self.make_optimizer
        optimizer = make(self.stage.parameters()) if make else self.stage.optimizer()
        if self.make_scheduler:
            scheduler = scheduled(self.make_scheduler, optimizer, self.trainer.max_epochs or 1)
            timing = {"interval": "epoch", "monitor": f"{self.title}/loss"}
        else:
            scheduler = self.stage.scheduler(optimizer, int(self.trainer.estimated_stepping_batches))
            timing = {"interval": "step"}
        if scheduler is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **timing}}

    def training_step(self, batch: Batch, *_: Any) -> Tensor:
        loss = self.stage.loss(batch)
        self.losses.append(loss.detach())
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (self.global_step + 1) % every == 0:
            self.plot({"step_loss": torch.stack(self.losses[-every:]).mean()}, self.global_step)
        return loss

    def on_train_epoch_end(self) -> None:
        if not self.losses:
            return
        loss, self.losses = self.trainer.strategy.reduce(torch.stack(self.losses).mean()), []
        self.stage.eval()
        with torch.no_grad():
            self.plot({"loss": loss, **self.stage.validate()}, self.current_epoch)
        self.stage.train()


class CropsData(LightningDataModule):
    def __init__(self, crops: Crops, ranks: Ranks) -> None:
        super().__init__()
        self.crops, self.ranks, self.first_epoch = crops, ranks, 0

    def train_dataloader(self) -> DataLoader[Batch]:
        return self.crops.loader(self.ranks.rank, self.ranks.count, self.first_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Workers read ahead before Lightning sets the epoch, so a resumed run must be told it earlier."""
        assert self.trainer is not None
        return {"epoch": self.trainer.fit_loop.epoch_progress.current.processed}  # type: ignore[attr-defined]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_epoch = state_dict["epoch"]

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch.to(device)


def scheduled(make: Callable[..., Any], optimizer: Optimizer, epochs: int) -> Any:
    """A scheduler that advances once an epoch. One that must know their number is told it."""
    unset = [name for name, p in inspect.signature(make).parameters.items() if p.default in (p.empty, None)]
    return make(optimizer, **{name: epochs for name in ("T_max", "total_steps") if name in unset})
