"""The config's loggers, and the record of curves that lets a later job show them again."""

import inspect
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger

from spkrec.training.settings import Section, instantiated

Point = tuple[int | None, dict[str, float]]  # a step, and the values at it


class Curves(Logger):
    """Keeps every point that the other loggers are given."""

    def __init__(self, others: list[Logger]) -> None:
        super().__init__()
        self.others = others
        self.points: list[Point] = []

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The job's config is logged once, with its results."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.points.append((step, {name: float(value) for name, value in metrics.items()}))

    def replay(self, points: list[Point]) -> None:
        """Show training that an earlier job did."""
        for step, values in points:
            for logger in (*self.others, self):
                logger.log_metrics(values, step)


def make_loggers(specs: Mapping[str, Section | None], folder: Path) -> list[Logger]:
    """A logger that has a `save_dir` writes to the job's folder, unless the config names another."""
    loggers = []
    for spec in filter(None, specs.values()):
        make = instantiated(spec, _partial_=True)
        placed = make.keywords.get("save_dir") or "save_dir" not in inspect.signature(make.func).parameters
        logger = make() if placed else make(save_dir=str(folder))
        if isinstance(logger, CSVLogger) and not placed:
            # On first use it warns that the folder's logs will be deleted, but a job starts with none.
            with warnings.catch_warnings(action="ignore"):
                _ = logger.experiment
        loggers.append(logger)
    return loggers
