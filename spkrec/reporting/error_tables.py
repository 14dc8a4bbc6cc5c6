"""Breakdowns and the worst speakers and recordings, as tables."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from spkrec.reporting.formats import formatted, heading, leading_metrics, numeric
from spkrec.reporting.tables import Table

WORST_NOTE = (
    "Errors at the threshold of equal error rates. "
    "error_share is the mean of the row's share of all misses and of all false accepts."
)
AT_THE_THRESHOLDS = ("miss_rate", "false_accept_rate")

Breakdown = dict[str, dict[str, Any]]  # the metrics of each group


def breakdown_table(column: str, groups: Breakdown, notes: Sequence[str] = ()) -> Table:
    """A row for each group, to print. Only the first two metrics have their intervals."""
    available = {name for metrics in groups.values() for name in numeric(metrics)}
    shown = [*leading_metrics("eer", available), *(name for name in AT_THE_THRESHOLDS if name in available)]
    rows = []
    for label, metrics in groups.items():
        cells = [formatted(name, metrics.get(name), metrics.get(f"{name}_interval")) for name in shown[:2]]
        cells += [formatted(name, metrics.get(name)) for name in (*shown[2:], "target_trials", "trials")]
        rows.append([label, *cells])
    return Table([column, *map(heading, shown), "target_trials", "trials"], rows, notes)


def breakdown_sheet(column: str, groups: Breakdown) -> pl.DataFrame:
    """A row for each group with every metric, for breakdown.csv."""
    rows = [{"by": column, "group": label, **spread_out(metrics)} for label, metrics in groups.items()]
    return pl.DataFrame(rows, infer_schema_length=None)


def spread_out(metrics: dict[str, Any]) -> dict[str, float]:
    """The metrics that have a value, with METRIC_low and METRIC_high in place of an interval."""
    cells = {}
    for name, value in numeric(metrics).items():
        cells[name] = value
        if interval := metrics.get(f"{name}_interval"):
            cells[f"{name}_low"], cells[f"{name}_high"] = interval
    return cells


def worst_table(worst: pl.DataFrame, notes: Sequence[str] = ()) -> Table:
    rows = [
        [cell if isinstance(cell, str) else formatted(name, cell) for name, cell in row.items()]
        for row in worst.iter_rows(named=True)
    ]
    return Table(list(map(heading, worst.columns)), rows, [WORST_NOTE, *notes])
