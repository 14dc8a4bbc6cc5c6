"""What one job writes to TensorBoard."""

from pathlib import Path
from types import TracebackType
from typing import Any, Self

import polars as pl

from spkrec.evaluation.results import ScoredTrials
from spkrec.reporting import hparams
from spkrec.reporting.confusion import commonest_errors, confusion_picture
from spkrec.reporting.events import EventFile, html_table
from spkrec.reporting.formats import COSTS, METRIC_HEADER, SYNTHETIC_NOTE, is_rate, metric_rows, numeric
from spkrec.reporting.settings import flatten, spelled


class JobLog:
    """The events of the job in `folder`. Text, pictures and the HParams row say if it is synthetic."""

    def __init__(self, folder: Path, synthetic: bool):
        self.folder, self.synthetic = folder, synthetic
        self._notes = [SYNTHETIC_NOTE] if synthetic else []
        self._events = EventFile(folder, "job")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._events.close()

    def scalar(self, tag: str, value: float, step: int) -> None:
        self._events.scalars({tag: float(value)}, step)

    def config(self, resolved: dict[str, Any]) -> None:
        rows = [(key, spelled(value)) for key, value in flatten(resolved).items()]
        self._events.markup("config", html_table(("key", "value"), rows, self._notes))

    def image(self, tag: str, source: Any, copy_to: Path | None = None) -> None:
        """Log a matplotlib figure, values (H, W) or RGB pixels (H, W, 3)."""
        from spkrec.reporting.pictures import as_picture  # most jobs of a sweep never load matplotlib

        self._events.picture(self._picture_tag(tag), as_picture(source, self.synthetic), copy_to)

    def results(
        self,
        config: dict[str, Any],
        metrics: dict[str, Any],
        timings: dict[str, float],
        trials: pl.DataFrame,
        figures: bool,
    ) -> None:
        """Log a finished job. `figures` adds DET curves and histograms, also as PNG files."""
        self._events.scalars({_metric_tag(name): value for name, value in numeric(metrics).items()})
        self._events.scalars({f"seconds/{name}": value for name, value in timings.items()})
        notes = [*self._notes, *metrics.get("notes", ())]
        self._events.markup("metrics", html_table(METRIC_HEADER, metric_rows(metrics), notes))
        hparams.write_row(self.folder, flatten(config), self.synthetic)
        scored = ScoredTrials(trials)
        self._confusions(scored, self.folder / "confusion.png" if figures else None)
        if figures:
            from spkrec.reporting.detection import detection_figures

            for name, figure in detection_figures(scored).items():
                self.image(name, figure, self.folder / f"{name}.png")

    def _confusions(self, scored: ScoredTrials, copy_to: Path | None) -> None:
        if scored.grid is None or (accuracy := scored.grid.identification.accuracy()) is None:
            return
        answers, names = scored.grid.identification, scored.claim_names(scored.grid)
        title = f"{100 * accuracy:.1f} % of {answers.known.sum():,} recordings identified"
        picture = confusion_picture(answers, names, title + " (synthetic data)" * self.synthetic)
        self._events.picture(self._picture_tag("confusion"), picture, copy_to)
        if errors := commonest_errors(answers, names):
            self._events.markup(
                "confusions", html_table(("true", "chosen", "recordings"), errors, self._notes)
            )

    def _picture_tag(self, tag: str) -> str:
        return f"{tag}_synthetic" if self.synthetic else tag


def _metric_tag(name: str) -> str:
    """The HParams tab opens with the first five tags by name, so the results must sort before the curves."""
    return f"1_metrics/{name}" if is_rate(name) or name in COSTS else f"sizes/{name}"
