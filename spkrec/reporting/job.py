"""What one job writes to TensorBoard, which sorts its charts by name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.evaluation.scored import ScoredTrials
from spkrec.reporting.confusion import commonest_errors, confusion_picture
from spkrec.reporting.error_tables import worst_table
from spkrec.reporting.events import EventFile
from spkrec.reporting.formats import COSTS, METRIC_HEADER, SYNTHETIC_NOTE, is_rate, metric_rows, numeric
from spkrec.reporting.settings import flatten, spelled
from spkrec.reporting.tables import Table

# Single values make charts of one dot, so "z_" sorts them after the training curves.
METRICS, SIZES, SECONDS, PICTURES = "z_metrics", "z_sizes", "z_seconds", "z_pictures"
HEADLINE = "1_metrics"  # the first section of a single run, which has no sweep's summary to show there


def metric_tag(name: str) -> str:
    return f"{METRICS if is_rate(name) or name in COSTS else SIZES}/{name}"


def log_config(folder: Path, config: Mapping[str, Any], origin: Mapping[str, Any], synthetic: bool) -> None:
    """The resolved config, and where the job came from: its command, code and machine."""
    with EventFile(folder, "config") as events:
        for tag, values in (("config", config), ("origin", origin)):
            rows = [(key, spelled(value)) for key, value in flatten(values).items()]
            events.table(tag, Table(("key", "value"), rows, [SYNTHETIC_NOTE] if synthetic else []))


class JobLog(EventFile):
    """The results of the job in `folder`. Text and pictures say if it is synthetic."""

    def __init__(self, folder: Path, synthetic: bool):
        super().__init__(folder, "job")
        self.folder, self.synthetic = folder, synthetic
        self._notes = [SYNTHETIC_NOTE] if synthetic else []

    def image(self, tag: str, source: Any, copy_to: Path | None = None) -> None:
        """Log a matplotlib figure, values (H, W) or RGB pixels (H, W, 3)."""
        from spkrec.reporting.pictures import as_picture  # most jobs of a sweep never load matplotlib

        self.picture(self._picture_tag(tag), as_picture(source, self.synthetic), copy_to)

    def headline(self, metrics: dict[str, Any], chosen: str) -> None:
        """Log the `chosen` metric, accuracy and EER so that they lead the HParams tab of single runs."""
        shown = numeric({name: metrics.get(name) for name in (chosen, "accuracy", "eer")})
        self.scalars({f"{HEADLINE}/{name}": value for name, value in shown.items()})

    def results(
        self, metrics: dict[str, Any], timings: dict[str, float], scored: ScoredTrials, figures: bool
    ) -> None:
        """Log a finished job. `figures` adds DET curves and histograms, also as PNG files."""
        self.scalars({metric_tag(name): value for name, value in numeric(metrics).items()})
        self.scalars({f"{SECONDS}/{name}": value for name, value in timings.items()})
        notes = [*self._notes, *metrics.get("notes", ())]
        self.table("metrics", Table(METRIC_HEADER, metric_rows(metrics), notes))
        self._confusions(scored, self.folder / "confusion.png" if figures else None)
        if figures:
            from spkrec.reporting.detection import detection_figures

            for name, figure in detection_figures(scored).items():
                self.image(name, figure, self.folder / f"{name}.png")

    def worst(self, tables: dict[str, pl.DataFrame]) -> None:
        for name, table in tables.items():
            if len(table):
                self.table(name, worst_table(table, self._notes))

    def _confusions(self, scored: ScoredTrials, copy_to: Path | None) -> None:
        if scored.grid is None or (accuracy := scored.grid.identification.accuracy()) is None:
            return
        answers, names = scored.grid.identification, scored.claim_names(scored.grid)
        title = f"{100 * accuracy:.1f} % of {answers.known.sum():,} recordings identified"
        if self.synthetic:
            title += " (synthetic data)"
        self.picture(self._picture_tag("confusion"), confusion_picture(answers, names, title), copy_to)
        if errors := commonest_errors(answers, names):
            rows = [(true, chosen, str(count)) for true, chosen, count in errors]
            self.table("confusions", Table(("true", "chosen", "recordings"), rows, self._notes))

    def _picture_tag(self, tag: str) -> str:
        return f"{PICTURES}/{tag}_synthetic" if self.synthetic else f"{PICTURES}/{tag}"
