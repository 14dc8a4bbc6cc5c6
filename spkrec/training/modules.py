"""Stages as Lightning modules. The algorithms are the stages' own."""

from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from spkrec.batch import Batch
from spkrec.models.crops import Crops
from spkrec.models.stages import GradientStage
from spkrec.ranks import Ranks
from spkrec.training.loggers import Curves, titled
from spkrec.training.optimizers import Maker, scheduled
from spkrec.training.passes import Passes


class PassModule(LightningModule):
    """An epoch has one step: a pass of the stage over all the data."""

    def __init__(self, passes: Passes) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.passes = passes

    def configure_optimizers(self) -> None:
        """Lightning then supplies one that does nothing."""

    def train_dataloader(self) -> list[int]:
        return [0]

    def training_step(self, *_: Any) -> None:
        self.log_dict(self.passes.advance(), logger=False, batch_size=1)  # for the callbacks
        self.optimizers().step()  # type: ignore[union-attr]  # it counts the steps, which callbacks go by
        if self.passes.finished:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["stage"] = self.passes.stage.state()


class GradientModule(LightningModule):
    def __init__(
        self, title: str, stage: GradientStage, curves: Curves | None, optimizer: Maker, scheduler: Maker
    ) -> None:
        super().__init__()
        self.title, self.stage, self.curves = title, stage, curves
        self.make_optimizer, self.make_scheduler = optimizer, scheduler
        self.losses: list[Tensor] = []

    def plot(self, values: dict[str, Tensor], step: int) -> None:
        """Show values to the callbacks and the loggers. `self.log` alone would add a chart of the epoch."""
        named = titled(self.title, values)
        self.log_dict(named, logger=False, batch_size=1)
        if self.curves:
            self.curves.plot(named, step)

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
