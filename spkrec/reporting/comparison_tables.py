"""A comparison's tables."""

from collections.abc import Callable, Sequence
from typing import Any

from spkrec.reporting.comparison import Contender
from spkrec.reporting.formats import formatted, higher_is_better
from spkrec.reporting.sweep_rows import standings, standings_note
from spkrec.reporting.tables import Table

Heading = Callable[[str], str]  # from a metric's key to its heading, for the terminal or for a paper


def systems_table(
    contenders: Sequence[Contender], metrics: Sequence[str], heading: Heading, notes: Sequence[str]
) -> Table:
    """A row for each system. Only the first metric has its interval, so that it fits a paper's column."""
    marks = standings([contender.estimates.get(metrics[0]) for contender in contenders], metrics[0])
    rows = []
    for contender, mark in zip(contenders, marks, strict=True):
        found = contender.metrics()
        first = formatted(metrics[0], found.get(metrics[0]), found.get(f"{metrics[0]}_interval"))
        rows.append(
            [contender.name, first, *(formatted(name, found.get(name)) for name in metrics[1:]), mark]
        )
    header = [heading("system"), *map(heading, metrics), ""]
    if not any(marks):
        return Table(header[:-1], [row[:-1] for row in rows], notes)
    return Table(header, rows, [standings_note(metrics[0]), *notes] if "tied" in marks else notes)


def differences_table(differences: Sequence[dict[str, Any]], heading: Heading, notes: Sequence[str]) -> Table:
    rows = []
    for row in differences:
        interval = None if row["low"] is None else (row["low"], row["high"])
        gap = formatted(row["metric"], row["difference"], interval).replace("-", "−")
        rows.append([row["a"], row["b"], heading(row["metric"]), gap, _winner(row)])
    return Table(["a", "b", heading("metric"), "a − b", heading("better")], rows, notes, labels=3)


def _winner(row: dict[str, Any]) -> str:
    if row["low"] is None or row["low"] <= 0 <= row["high"]:
        return "unclear"
    return "a" if (row["difference"] > 0) == higher_is_better(row["metric"]) else "b"
