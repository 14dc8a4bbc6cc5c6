"""A job's training curves, and the config's loggers that show them."""

import functools
import inspect
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

from spkrec.reporting.events import EventFile
from spkrec.reporting.formats import numeric
from spkrec.reporting.settings import flatten
from spkrec.setups import CONFIGS
from spkrec.training.settings import Section, instantiated

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

Point = tuple[int | None, dict[str, float]]  # a step, and the values at it


def titled(title: str, values: Mapping[str, Any]) -> dict[str, float]:
    """A stage's values by the names of their curves."""
    return {f"{title}/{name}": float(value) for name, value in values.items()}


class Curves:
    """Gives each point to the loggers, and keeps it, so that a later job can show it again.

    Lightning takes seconds to import. So the default logger is made only when a Trainer asks for it, and
    until then the points go straight to an event file.
    """

    def __init__(self, specs: Mapping[str, Section | None] | None = None, folder: Path = Path()) -> None:
        self.specs, self.folder = [spec for spec in (specs or {}).values() if spec], folder
        self.points: list[Point] = []
        self._loggers: list[Logger] = []
        self._events: EventFile | None = None
        self._logger_deferred = self.specs == [_default_logger()]
        if not self._logger_deferred:
            self._make_loggers()

    def loggers(self) -> "list[Logger]":
        if self._logger_deferred:
            self._close_events()
            self._make_loggers()
        return self._loggers

    def _make_loggers(self) -> None:
        self._loggers, self._logger_deferred = [_logger(spec, self.folder) for spec in self.specs], False

    def keep(self, values: Mapping[str, float], step: int | None) -> None:
        """For a point that a Trainer gives to the loggers itself."""
        self.points.append((step, {name: float(value) for name, value in values.items()}))

    def plot(self, values: dict[str, float], step: int) -> None:
        """Show a point at once."""
        if values:
            self.replay([(step, values)])

    def replay(self, points: list[Point]) -> None:
        """Show points, such as those of training that an earlier job did."""
        if not points:
            return
        for step, values in points:
            self.keep(values, step)
            for logger in self._loggers:
                logger.log_metrics(values, step)
        for logger in self._loggers:
            logger.save()
        if self._logger_deferred:
            self._write_events(points)

    def _write_events(self, points: list[Point]) -> None:
        self._events = self._events or EventFile(self.folder, "curves")
        for step, values in points:
            self._events.scalars(values, step or 0)
        self._events.flush()

    def _close_events(self) -> None:
        if self._events:
            self._events.close()
        self._events = None

    def log_results(self, config: dict[str, Any], metrics: dict[str, Any]) -> None:
        """To every logger but TensorBoard's, which has them from the job's own event files."""
        for logger in self._loggers:
            from lightning.pytorch.loggers import TensorBoardLogger

            if not isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(flatten(config))
                logger.log_metrics(numeric(metrics), 0)

    def __enter__(self) -> "Curves":
        return self

    def __exit__(self, error_kind: type[BaseException] | None, *_: Any) -> None:
        self._close_events()
        for logger in self._loggers:
            logger.finalize("failed" if error_kind else "success")


@functools.cache
def _default_logger() -> Any:
    return OmegaConf.to_container(OmegaConf.load(CONFIGS / "logger" / "tensorboard.yaml").tensorboard)


def _logger(spec: Section, folder: Path) -> "Logger":
    """A logger that has a `save_dir` writes to the job's folder, unless the config names another."""
    from lightning.pytorch.loggers import CSVLogger

    make = instantiated(spec, _partial_=True)
    placed = make.keywords.get("save_dir") or "save_dir" not in inspect.signature(make.func).parameters
    logger = make() if placed else make(save_dir=str(folder))
    if isinstance(logger, CSVLogger) and not placed:
        # On first use it warns that the folder's logs will be deleted, but a job starts with none.
        with warnings.catch_warnings(action="ignore"):
            _ = logger.experiment
    return logger
