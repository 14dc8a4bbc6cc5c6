"""Runs a job's stages. Lightning takes seconds to import, so only a stage that needs its Trainer gets one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from spkrec.errors import InputError
from spkrec.models.stages import Stage
from spkrec.ranks import Ranks
from spkrec.training.arguments import stage_arguments
from spkrec.training.checkpoints import Resumption
from spkrec.training.loggers import Curves
from spkrec.training.optimizers import maker, scheduled
from spkrec.training.passes import Passes
from spkrec.training.progress import track
from spkrec.training.settings import Section, Settings

TERMINATED = 128 + signal.SIGTERM  # the exit status that a shell would report


@dataclass
class RunDriver:
    settings: Settings
    devices: list[torch.device]  # of this node's ranks
    ranks: Ranks
    folder: Path
    curves: Curves | None  # None for throwaway training, which has no loggers and no callbacks

    @property
    def device(self) -> torch.device:
        return self.devices[self.ranks.rank % len(self.devices)]

    @property
    def callbacks(self) -> list[Section]:
        """The configs of the callbacks that apply."""
        return list(filter(None, self.settings.callbacks.values())) if self.curves else []

    def run(self, title: str, stage: Any, data: Any, resumption: Resumption | None) -> None:
        """Train a Stage, a GradientStage or a LightningModule, from its checkpoint if it has one."""
        if isinstance(stage, Stage):
            self._make_passes(title, stage, data, resumption)
        else:
            from spkrec.training.trainer import fit_by_gradient

            fit_by_gradient(self, title, stage, data, resumption)

    def _make_passes(self, title: str, stage: Stage, data: Any, resumption: Resumption | None) -> None:
        arguments = stage_arguments(self.settings.trainer, by_gradient=False)
        limit = arguments.pop("max_epochs", None)
        optimizer, scheduler = maker(self.settings.optimizer), maker(self.settings.scheduler)
        if optimizer or scheduler:
            schedule = scheduler and (lambda made: scheduled(scheduler, made, limit or stage.steps))
            stage.use_optimizer(optimizer, schedule)
        with closing(track(title, range(stage.steps))) as ticks:
            passes = Passes(title, stage, data, limit, self.ranks, self.curves, resumption, ticks)
            passes.resume(self.device)
            if not (self.callbacks or arguments):
                _loop(passes)
            elif not passes.finished:
                from spkrec.training.trainer import fit_in_passes

                fit_in_passes(self, passes, arguments)
        if not stage.grown:
            raise InputError(
                f"{title} was stopped before it had grown to its size; see trainer and callbacks"
            )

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


def _loop(passes: Passes) -> None:
    """Like a Trainer, it answers SIGTERM by finishing the pass, so that a preempted job loses less work."""
    with _sigterm_deferred() as terminated:
        while not (passes.finished or terminated.is_set()):
            passes.advance()
    if terminated.is_set():
        raise SystemExit(TERMINATED)


@contextmanager
def _sigterm_deferred() -> Iterator[threading.Event]:
    """An event that SIGTERM sets, where it would have ended the process. A launcher's own handler stays."""
    terminated = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()  # no other may set a handler
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield terminated
        return
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        yield terminated
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
