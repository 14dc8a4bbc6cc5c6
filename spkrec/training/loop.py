"""One training stage as a Lightning module, on one process or many."""

import dataclasses
import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from spkrec.batch import Mapped, Recordings
from spkrec.files import atomic
from spkrec.models.stages import Stage, StatisticsStage
from spkrec.training.progress import track
from spkrec.training.settings import Hardware

CHECKPOINT_SECONDS = 2.0
Curves = list[dict[str, float]]  # what each step logged


class StageModule(LightningModule):
    """A Lightning step is one step of the stage: a whole pass over the data."""

    def __init__(self, stage: Stage, data: Recordings, checkpoint: Path | None, threads: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stage, self.data, self.checkpoint, self.threads = stage, data, checkpoint, threads
        self.curves: Curves = []

    def configure_optimizers(self) -> None:
        """A stage that has an optimiser steps it itself."""

    def train_dataloader(self) -> Any:
        steps = range(len(self.curves), self.stage.steps)
        return track(self.stage.name, steps) if self.trainer.is_global_zero else iter(steps)

    def resume(self, device: torch.device) -> None:
        if self.checkpoint and self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location=device, weights_only=True)
            self.stage.restore(saved["state"])
            self.curves = saved["curves"]

    def on_fit_start(self) -> None:
        self.saved_at = time.monotonic()
        if self.trainer.world_size > 1:
            torch.set_num_threads(self.threads)
            state = self.stage.state().items()
            self.stage.restore({k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in state})

    def training_step(self, *_: Any) -> None:
        with torch.no_grad():
            logs = self.stage.step(self.data) if self.trainer.world_size == 1 else self._step_together()
        self.curves.append({name: float(value) for name, value in logs.items()})
        self.trainer.should_stop = self.stage.done
        due = self.stage.done or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS
        if self.checkpoint and due and self.trainer.is_global_zero:
            with atomic(self.checkpoint, durable=True) as temporary:
                torch.save({"state": self.stage.state(), "curves": self.curves}, temporary)
            self.saved_at = time.monotonic()

    def _step_together(self) -> dict[str, Tensor]:
        """Every rank takes one step however many batches it has, so uneven shards cannot deadlock."""
        assert isinstance(self.stage, StatisticsStage)
        shard = self.data[self.global_rank :: self.trainer.world_size]
        statistics = self.stage.total(Mapped(shard or self.data[:1], lambda batch: batch.to(self.device)))
        summed = {
            name: self.trainer.strategy.reduce(tensor * bool(shard), reduce_op="sum")
            for name, tensor in vars(statistics).items()
        }
        return self.stage.update(dataclasses.replace(statistics, **summed))


class _SummedStatistics(DDPStrategy):
    def configure_ddp(self) -> None:
        """There are no gradients to average, and DistributedDataParallel refuses a module without any."""


def external_rank(hardware: Hardware) -> int | None:
    """This process's rank, if torchrun or srun started every rank of the job."""
    for environment in (TorchElasticEnvironment, SLURMEnvironment) if hardware.ranks > 1 else ():
        if environment.detect() and environment().world_size() > 1:
            return environment().global_rank()
    return None


@contextmanager
def _quiet() -> Iterator[None]:
    logs = [logging.getLogger(f"lightning.{package}") for package in ("pytorch", "fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for log in logs:
                log.setLevel(logging.ERROR)
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


class _QuietInRanks(StageModule):
    """Spawned ranks start with fresh logging, and unpickle this before Lightning speaks."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        warnings.filterwarnings("ignore", module="lightning")
        for package in ("pytorch", "fabric"):
            logging.getLogger(f"lightning.{package}").setLevel(logging.ERROR)


def fit(
    stage: Stage, data: Recordings, device: torch.device, hardware: Hardware, checkpoint: Path | None
) -> Curves:
    """Finish `stage`, from its checkpoint if it has one. Only a stage with a checkpoint runs on many ranks."""
    together = checkpoint is not None and hardware.ranks > 1
    threads = hardware.threads or max(torch.get_num_threads() // hardware.devices, 1)
    module = (_QuietInRanks if together else StageModule)(stage, data, checkpoint, threads)
    module.resume(device)
    if stage.done:
        return module.curves
    options: dict[str, Any] = {"devices": 1, "plugins": [LightningEnvironment()]}
    if together and external_rank(hardware) is None:
        # Spawned, since the default launcher would replay the whole sweep on every rank.
        options |= {"devices": hardware.devices, "strategy": _SummedStatistics(start_method="spawn")}
    elif together:
        options = {
            "devices": hardware.devices,
            "num_nodes": hardware.num_nodes,
            "strategy": _SummedStatistics(),
        }
    with _quiet():
        trainer = Trainer(
            accelerator=device.type, max_epochs=1, barebones=True, use_distributed_sampler=False, **options
        )
        trainer.fit(module)
    if not stage.done:  # it ran in spawned ranks
        module.resume(device)
    return module.curves
