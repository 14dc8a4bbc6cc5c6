"""Runs one stage under a Lightning Trainer."""

import logging
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.utils.data import DataLoader

from spkrec.batch import Recordings
from spkrec.errors import InputError
from spkrec.models.crops import Crops
from spkrec.models.stages import GradientStage, Stage
from spkrec.ranks import Ranks
from spkrec.training.arguments import stage_arguments
from spkrec.training.checkpoints import Resumption
from spkrec.training.loggers import Curves
from spkrec.training.modules import CropsData, GradientModule, Maker, PassModule, scheduled
from spkrec.training.progress import track
from spkrec.training.settings import Section, Settings, instantiated

LIGHTNING_LOGS = [logging.getLogger(f"lightning.{package}") for package in ("pytorch", "fabric")]
OWN_FRAMES, OWN_BATCH, OWN_EPOCHS = 200, 64, 10  # for a user's LightningModule that comes without Crops

OwnBatches = DataLoader | LightningDataModule
Data = Recordings | Crops | OwnBatches


@dataclass
class LightningDriver:
    settings: Settings
    devices: list[torch.device]  # of this node's ranks
    ranks: Ranks
    folder: Path
    curves: Curves | None  # None for throwaway training, which has no loggers and no callbacks

    @property
    def device(self) -> torch.device:
        return self.devices[self.ranks.rank % len(self.devices)]

    def run(self, title: str, stage: Any, data: Data, resumption: Resumption | None) -> None:
        """Train a Stage, a GradientStage or a LightningModule, from its checkpoint if it has one."""
        arguments = stage_arguments(self.settings.trainer, by_gradient=not isinstance(stage, Stage))
        module, batches = self._module(title, stage, data, arguments)
        callbacks = self._callbacks(title, module)
        options = {"enable_checkpointing": any(isinstance(c, Checkpoint) for c in callbacks)}
        with _signals_and_silence(), tempfile.TemporaryDirectory() as scratch, ExitStack() as bars:
            saved = resumption.restore(module, Path(scratch), self.device) if resumption else None
            if isinstance(module, PassModule):
                if module.finished:
                    return
                callbacks.append(_Bar(bars.enter_context(closing(track(title, range(stage.steps))))))
            trainer = self._trainer(module, callbacks, options | arguments)
            if resumption:
                trainer.callbacks.append(resumption)  # type: ignore[attr-defined]  # last, as checkpoints are
            trainer.fit(module.train(), batches, ckpt_path=saved, weights_only=True)
        module.to(self.device).eval()  # Lightning leaves it on the CPU
        if isinstance(stage, Stage) and not stage.grown:
            raise InputError(
                f"{title} was stopped before it had grown to its size; see trainer and callbacks"
            )

    def _module(
        self, title: str, stage: Any, data: Data, arguments: Section
    ) -> tuple[LightningModule, OwnBatches | None]:
        """With its batches, unless it loads them itself. Also settles `max_epochs` in `arguments`."""
        optimizer, scheduler = (_maker(spec) for spec in (self.settings.optimizer, self.settings.scheduler))
        if isinstance(stage, Stage):
            limit, arguments["max_epochs"] = arguments.get("max_epochs"), -1
            if optimizer or scheduler:
                schedule = scheduler and (lambda made: scheduled(scheduler, made, limit or stage.steps))
                stage.use_optimizer(optimizer, schedule)
            return PassModule(title, stage, data, self.ranks, limit), None  # type: ignore[arg-type]
        if isinstance(stage, GradientStage):
            arguments.setdefault("max_epochs", stage.crops.epochs)
            return GradientModule(title, stage, optimizer, scheduler), CropsData(stage.crops, self.ranks)
        if not isinstance(stage, LightningModule):
            raise InputError(f"{type(stage).__name__} is no Stage, GradientStage or LightningModule")
        arguments.setdefault("max_epochs", data.epochs if isinstance(data, Crops) else OWN_EPOCHS)
        if type(stage).train_dataloader is not LightningModule.train_dataloader:
            return stage, None
        if isinstance(data, OwnBatches):
            return stage, data
        if not isinstance(data, Crops):
            stream = next(iter(data[0].streams))
            data = Crops(data, stream, OWN_FRAMES, OWN_BATCH, OWN_EPOCHS, self.settings.seed)
        return stage, CropsData(data, self.ranks)

    def idle_monitors(self) -> list[str]:
        """A note for each callback that monitors no curve so far. Such a one is given to no stage of ours."""
        points = self.curves.points if self.curves else []
        drawn = sorted({name for _, values in points for name in values} - {"epoch"})
        monitors = {name: spec.get("monitor") for name, spec in self.settings.callbacks.items() if spec}
        return [
            f"callbacks.{name} monitors {monitor}, which no stage drew; the curves are: {', '.join(drawn)}"
            for name, monitor in monitors.items()
            if monitor and not any(curve.startswith(monitor) for curve in drawn)
        ]

    def _callbacks(self, title: str, module: LightningModule) -> list[Callback]:
        """New ones for each stage. One that monitors a curve is given only to the stage that draws it."""

        def applies(callback: Callback) -> bool:
            monitored = getattr(callback, "monitor", None)
            if not isinstance(module, PassModule | GradientModule):
                return True
            return monitored is None or monitored.startswith(f"{title}/")

        specs = filter(None, self.settings.callbacks.values()) if self.curves else ()
        return list(filter(applies, map(instantiated, specs)))

    def _trainer(self, module: LightningModule, callbacks: list[Callback], arguments: Section) -> Trainer:
        shown = not isinstance(module, PassModule) and sys.stderr.isatty() and self.ranks.first
        defaults: Section = {
            "enable_progress_bar": shown,
            "enable_model_summary": False,
            "default_root_dir": self.folder,
        }
        built = {
            key: instantiated(value) if isinstance(value, dict) and "_target_" in value else value
            for key, value in arguments.items()
        }
        loggers = [*self.curves.others, self.curves] if self.curves else False
        try:
            return Trainer(
                **defaults | built | self._placement(module),
                logger=loggers,
                callbacks=callbacks,
                use_distributed_sampler=False,
            )
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(
                f"Lightning refuses the trainer's settings: {str(error).splitlines()[0]}"
            ) from error

    def _placement(self, module: LightningModule) -> Section:
        """The environment is always named, or Lightning would take a job under SLURM for one rank of many."""
        devices = self.devices if self.ranks.count > 1 else [self.device]
        numbers = [device.index for device in devices] if self.device.type == "cuda" else len(devices)
        placement = {"accelerator": self.device.type, "devices": numbers}
        if self.ranks.count == 1:
            return placement | {"plugins": LightningEnvironment()}
        unused = "find_unused_parameters_true" in self.settings.trainer.get("strategy", "")
        strategy = (
            _Unwrapped() if isinstance(module, PassModule) else DDPStrategy(find_unused_parameters=unused)
        )
        environment = _Joined(self.ranks, len(devices))
        return placement | {
            "num_nodes": self.ranks.count // len(devices),
            "plugins": environment,
            "strategy": strategy,
        }


def _maker(spec: Section) -> Maker:
    return instantiated(spec, _partial_=True) if spec else None


class _Unwrapped(DDPStrategy):
    def configure_ddp(self) -> None:
        """There are no gradients to average, and DistributedDataParallel refuses a module without any."""


class _Joined(LightningEnvironment):
    """Ranks that are running, and have joined their group already."""

    def __init__(self, ranks: Ranks, on_each_node: int) -> None:
        super().__init__()
        self.node, self.local = divmod(ranks.rank, on_each_node)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.local

    def node_rank(self) -> int:
        return self.node


class _Bar(Callback):
    def __init__(self, ticks: Iterator[int]) -> None:
        self.ticks = ticks

    def on_train_epoch_start(self, *_: Any) -> None:
        next(self.ticks, None)


@contextmanager
def _signals_and_silence() -> Iterator[None]:
    """Keeps Lightning's advice off the terminal, and gives signals their usual exit statuses back."""
    levels = [log.level for log in LIGHTNING_LOGS]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            for log in LIGHTNING_LOGS:
                log.setLevel(logging.ERROR)
            yield
    except SIGTERMException:  # which would exit with the status of success
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:  # Lightning's answer to Ctrl-C
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        for log, level in zip(LIGHTNING_LOGS, levels, strict=True):
            log.setLevel(level)
