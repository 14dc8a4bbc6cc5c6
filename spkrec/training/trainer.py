"""Fits one stage with a Lightning Trainer."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.utils.data import DataLoader

from spkrec.batch import Recordings
from spkrec.errors import InputError
from spkrec.models.crops import Crops
from spkrec.models.stages import GradientStage
from spkrec.ranks import Ranks
from spkrec.training.arguments import stage_arguments
from spkrec.training.checkpoints import Resumption
from spkrec.training.driver import TERMINATED, RunDriver
from spkrec.training.loggers import Curves
from spkrec.training.modules import CropsData, GradientModule, PassModule
from spkrec.training.optimizers import maker
from spkrec.training.passes import Passes
from spkrec.training.settings import Section, instantiated

LIGHTNING_LOGS = [logging.getLogger(f"lightning.{package}") for package in ("pytorch", "fabric")]
OWN_FRAMES, OWN_BATCH, OWN_EPOCHS = 200, 64, 10  # for a user's LightningModule that comes without Crops

OwnBatches = DataLoader | LightningDataModule
Data = Recordings | Crops | OwnBatches


def fit_in_passes(driver: RunDriver, passes: Passes, arguments: Section) -> None:
    module = PassModule(passes)
    with _signals_and_silence():
        _trainer(driver, passes.title, module, arguments | {"max_epochs": -1}).fit(module)


def fit_by_gradient(
    driver: RunDriver, title: str, stage: Any, data: Data, resumption: Resumption | None
) -> None:
    """Train a GradientStage or a user's LightningModule."""
    module, batches, epochs = _as_module(driver, title, stage, data)
    arguments = {"max_epochs": epochs} | stage_arguments(driver.settings.trainer, by_gradient=True)
    with _signals_and_silence(), tempfile.TemporaryDirectory() as scratch:
        trainer, resumed = _trainer(driver, title, module, arguments), None
        if resumption:
            # Added to the finished Trainer, so that it saves after the other callbacks have run, and so that
            # `enable_checkpointing=False` does not refuse it.
            trainer.callbacks.append(_Saving(resumption))  # type: ignore[attr-defined]
            if content := resumption.read():
                resumed = Path(scratch) / "resumed.ckpt"
                resumed.write_bytes(content)
        trainer.fit(module.train(), batches, ckpt_path=resumed, weights_only=True)
    module.to(driver.device).eval()  # Lightning leaves it on the CPU


def _as_module(
    driver: RunDriver, title: str, stage: Any, data: Data
) -> tuple[LightningModule, OwnBatches | None, int]:
    """The module, its batches unless it loads them itself, and its epochs unless the config sets them."""
    settings = driver.settings
    if isinstance(stage, GradientStage):
        optimizer, scheduler = maker(settings.optimizer), maker(settings.scheduler)
        module = GradientModule(title, stage, driver.curves, optimizer, scheduler)
        return module, CropsData(stage.crops, driver.ranks), stage.crops.epochs
    if not isinstance(stage, LightningModule):
        raise InputError(f"{type(stage).__name__} is no Stage, GradientStage or LightningModule")
    epochs = data.epochs if isinstance(data, Crops) else OWN_EPOCHS
    if type(stage).train_dataloader is not LightningModule.train_dataloader:
        return stage, None, epochs
    if isinstance(data, OwnBatches):
        return stage, data, epochs
    if not isinstance(data, Crops):
        stream = next(iter(data[0].streams))
        data = Crops(data, stream, OWN_FRAMES, OWN_BATCH, OWN_EPOCHS, settings.seed)
    return stage, CropsData(data, driver.ranks), epochs


def _callbacks(driver: RunDriver, title: str, module: LightningModule) -> list[Callback]:
    """New ones for each stage. One that monitors a curve is given only to the stage that draws it."""

    def applies(callback: Callback) -> bool:
        monitored = getattr(callback, "monitor", None)
        if not isinstance(module, PassModule | GradientModule):
            return True
        return monitored is None or monitored.startswith(f"{title}/")

    return list(filter(applies, map(instantiated, driver.callbacks)))


def _trainer(driver: RunDriver, title: str, module: LightningModule, arguments: Section) -> Trainer:
    callbacks, curves = _callbacks(driver, title, module), driver.curves
    shown = not isinstance(module, PassModule) and sys.stderr.isatty() and driver.ranks.first
    defaults: Section = {
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": shown,
        "enable_model_summary": False,
        "default_root_dir": driver.folder,
    }
    built = {
        key: instantiated(value) if isinstance(value, dict) and "_target_" in value else value
        for key, value in arguments.items()
    }
    loggers = [*curves.loggers(), _Keeper(curves)] if curves else False
    try:
        return Trainer(
            **defaults | built | _placement(driver, module),
            logger=loggers,
            callbacks=callbacks,
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"Lightning refuses the trainer's settings: {str(error).splitlines()[0]}") from error


def _placement(driver: RunDriver, module: LightningModule) -> Section:
    """The environment is always named, or Lightning would take a job under SLURM for one rank of many."""
    ranks, device = driver.ranks, driver.device
    devices = driver.devices if ranks.count > 1 else [device]
    numbers = [device.index for device in devices] if device.type == "cuda" else len(devices)
    placement = {"accelerator": device.type, "devices": numbers}
    if ranks.count == 1:
        return placement | {"plugins": LightningEnvironment()}
    unused = "find_unused_parameters_true" in driver.settings.trainer.get("strategy", "")
    strategy = _Unwrapped() if isinstance(module, PassModule) else DDPStrategy(find_unused_parameters=unused)
    return placement | {
        "num_nodes": ranks.count // len(devices),
        "plugins": _Joined(ranks, len(devices)),
        "strategy": strategy,
    }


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


class _Keeper(Logger):
    """Adds what users' modules and callbacks log to the job's record of its curves."""

    def __init__(self, curves: Curves) -> None:
        super().__init__()
        self.curves = curves

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The job's config is logged once, with its results."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.curves.keep(metrics, step)


class _Saving(Checkpoint):
    """Hands Lightning's own checkpoints to a Resumption."""

    def __init__(self, resumption: Resumption) -> None:
        self.resumption, self.unwritten = resumption, b""

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.resumption.is_due(last=trainer.should_stop):
            with tempfile.TemporaryDirectory() as folder:
                trainer.save_checkpoint(path := Path(folder) / "stage.ckpt")  # every rank must call this
                self.unwritten = path.read_bytes() if trainer.is_global_zero else b""

    def _write(self, *_: Any) -> None:
        """Not at the epoch's end, since Lightning gives the loggers that epoch's values only afterwards."""
        if self.unwritten:
            self.resumption.write(self.unwritten)
        self.unwritten = b""

    on_train_epoch_start = on_train_end = on_exception = _write  # type: ignore[assignment]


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
        raise SystemExit(TERMINATED) from None
    except SystemExit as stop:  # Lightning's answer to Ctrl-C
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        for log, level in zip(LIGHTNING_LOGS, levels, strict=True):
            log.setLevel(level)
