"""One training stage as a Lightning module, on one process or many."""

import dataclasses
import logging
import multiprocessing
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from spkrec.batch import Mapped, Recordings
from spkrec.files import atomic
from spkrec.models.stages import Stage, StatisticsStage
from spkrec.training.progress import track
from spkrec.training.ranks import launcher
from spkrec.training.settings import Hardware

CHECKPOINT_SECONDS = 2.0
LIGHTNING_LOGS = [logging.getLogger(f"lightning.{package}") for package in ("pytorch", "fabric")]
Curves = list[dict[str, float]]  # what each step logged


class StageModule(LightningModule):
    """A Lightning step is one step of the stage: a whole pass over the data."""

    def __init__(self, stage: Stage, data: Recordings, checkpoint: Path | None, threads: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stage, self.data, self.checkpoint, self.threads = stage, data, checkpoint, threads
        self.curves: Curves = []
        self.bars = ExitStack()  # a stage that ends early must not leave its bar on the screen

    def configure_optimizers(self) -> None:
        """A stage that has an optimiser steps it itself."""

    def train_dataloader(self) -> Any:
        steps = range(len(self.curves), 0 if self.stage.done else self.stage.steps)
        if not self.trainer.is_global_zero:
            return iter(steps)
        return self.bars.enter_context(closing(track(self.stage.name, steps)))

    def on_train_end(self) -> None:
        self.bars.close()

    def resume(self, device: torch.device) -> None:
        if self.checkpoint and self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location=device, weights_only=True)
            self.stage.restore(saved["state"])
            self.curves = saved["curves"]

    def on_fit_start(self) -> None:
        self.saved_at = time.monotonic()
        if self.trainer.world_size > 1:
            torch.set_num_threads(self.threads)
            # Ranks may have read the checkpoint at different moments, and must take the same steps.
            state, self.curves = self.trainer.strategy.broadcast((self.state_on("cpu"), self.curves))
            self.stage.restore(state)
            self.stage.restore(self.state_on(self.device))

    def state_on(self, device: torch.device | str) -> dict[str, Any]:
        return {k: v.to(device) if isinstance(v, Tensor) else v for k, v in self.stage.state().items()}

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


def _silence() -> None:
    warnings.filterwarnings("ignore", module="lightning")
    for log in LIGHTNING_LOGS:
        log.setLevel(logging.ERROR)


@contextmanager
def _quiet() -> Iterator[None]:
    levels = [log.level for log in LIGHTNING_LOGS]
    with warnings.catch_warnings():
        try:
            _silence()
            yield
        finally:
            for log, level in zip(LIGHTNING_LOGS, levels, strict=True):
                log.setLevel(level)


class _Spawned(StageModule):
    """The module as it is sent to new processes."""

    def __getstate__(self) -> dict[str, Any]:
        # As bytes: torch would share each tensor through an open file, and a large corpus has thousands.
        return super().__getstate__() | {"data": pickle.dumps(self.data)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"data": pickle.loads(state["data"])})
        _silence()  # a new process has fresh logging, and gets here before Lightning speaks


def _start_method(device: torch.device) -> Literal["forkserver", "spawn"]:
    """Never Lightning's default, which would replay the whole sweep on every rank."""
    if multiprocessing.get_start_method(allow_none=True) == "loky":  # joblib's, which no rank can inherit
        multiprocessing.set_start_method("spawn", force=True)
    if device.type != "cpu" or sys.platform != "linux":
        return "spawn"
    multiprocessing.set_forkserver_preload([__name__])  # one import then serves every rank of every job
    return "forkserver"


def _placement(hardware: Hardware, device: torch.device) -> dict[str, Any]:
    """The environment is always named, or Lightning would take a job under SLURM for one rank of many."""
    if hardware.ranks == 1:
        return {"devices": 1, "plugins": LightningEnvironment()}
    if not hardware.launched:
        strategy = _SummedStatistics(start_method=_start_method(device))
        return {"devices": hardware.devices, "plugins": LightningEnvironment(), "strategy": strategy}
    cluster = SLURMEnvironment(auto_requeue=False) if launcher() == "srun" else TorchElasticEnvironment()
    shape = {"devices": hardware.devices, "num_nodes": hardware.num_nodes}
    return {**shape, "plugins": cluster, "strategy": _SummedStatistics()}


def fit(
    stage: Stage, data: Recordings, device: torch.device, hardware: Hardware, checkpoint: Path | None
) -> Curves:
    """Finish `stage`, from its checkpoint if it has one. Only such a stage runs on many ranks."""
    hardware = hardware if checkpoint else hardware.alone()
    spawned = hardware.ranks > 1 and not hardware.launched
    threads = hardware.threads or max(torch.get_num_threads() // (hardware.devices if spawned else 1), 1)
    module = (_Spawned if spawned else StageModule)(stage, data, checkpoint, threads)
    module.resume(device)
    if stage.done and not hardware.launched:  # launched ranks always meet, or one might wait in vain
        return module.curves
    options: dict[str, Any] = {"max_epochs": 1, "barebones": True, "use_distributed_sampler": False}
    with _quiet(), module.bars:
        try:
            Trainer(accelerator=device.type, **options, **_placement(hardware, device)).fit(module)
        except SIGTERMException:  # which would exit with the status of success
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as stop:  # Lightning's answer to Ctrl-C
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    if spawned:
        module.resume(device)
    elif hardware.launched:
        stage.restore(module.state_on(device))
    return module.curves
