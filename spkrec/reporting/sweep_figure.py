"""The headline metric against the swept parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkrec.reporting.formats import heading, is_rate
from spkrec.reporting.pictures import literal
from spkrec.reporting.settings import is_number
from spkrec.reporting.sweep_rows import Row, ordered_labels

MARKERS = "osD^vPX"
MAX_TICKS = 12
MAX_LEGEND = 24


def sweep_figure(rows: Sequence[Row], parameters: Sequence[str], metric: str) -> Figure:
    """The numeric parameter with most values runs across; each setting of the others is a line."""
    varied = [key for key in parameters if len(ordered_labels(rows, key)) > 1] or list(parameters)
    across = max(varied, key=lambda key: (_numeric(rows, key), len(ordered_labels(rows, key))), default="")
    others = [key for key in varied if key != across]
    lines: dict[str, list[Row]] = {}
    for row in rows:
        lines.setdefault(", ".join(row.label(key) for key in others), []).append(row)

    figure = Figure(figsize=(8, 4.8), dpi=120, layout="constrained")
    axes = figure.add_subplot(xlabel=literal(across), ylabel=heading(metric))
    positions, joined = _lay_out_axis(axes, rows, across), _numeric(rows, across)
    unit = 100 if is_rate(metric) else 1
    handles: list[Any] = []
    for index, line in enumerate(lines.values()):
        line.sort(key=lambda row: positions[row.label(across)])
        # Categories have no order, so their points stand side by side and are not joined.
        shift = 0 if joined else 0.5 * ((index + 0.5) / len(lines) - 0.5)
        x = [positions[row.label(across)] + shift for row in line]
        y = unit * np.array([row.mean(metric) for row in line], dtype=float)
        ends = unit * np.array([row.interval(metric) or (np.nan, np.nan) for row in line]).T
        style = MARKERS[index % len(MARKERS)] + "-" * joined
        handles.append(
            axes.errorbar(x, y, np.abs(ends - y), fmt=style, markersize=5, capsize=3, elinewidth=0.8)
        )
    if others:
        labels = [literal(label) for label in lines][:MAX_LEGEND]
        title = "\n".join(others) + f"\n(first {MAX_LEGEND})" * (len(lines) > MAX_LEGEND)
        size = "small" if len(lines) < MAX_LEGEND / 2 else "xx-small"
        figure.legend(
            handles[:MAX_LEGEND], labels, title=literal(title), loc="outside right upper", fontsize=size
        )
    if any(row.interval(metric) for row in rows):
        axes.set_title("Mean and 95 % interval over seeds", fontsize="medium")
    axes.grid(alpha=0.3)
    return figure


def _numeric(rows: Sequence[Row], parameter: str) -> bool:
    values = [row.setting.get(parameter) for row in rows]
    return all(is_number(value) and math.isfinite(float(str(value))) for value in values)


def _lay_out_axis(axes: Axes, rows: Sequence[Row], parameter: str) -> dict[str, float]:
    """Set the scale and ticks of the x axis, and return the position of each value."""
    labels = ordered_labels(rows, parameter)
    if not _numeric(rows, parameter):
        slanted: dict[str, Any] = {"rotation": 20, "ha": "right"} if sum(map(len, labels)) > 60 else {}
        axes.set_xticks(range(len(labels)), [literal(_tail(label)) for label in labels], **slanted)
        axes.set_xlim(-0.5, len(labels) - 0.5)
        return {label: index for index, label in enumerate(labels)}
    values = np.array(labels, dtype=float)
    if len(values) > 2 and values[0] > 0 and (all(np.log2(values) % 1 == 0) or values[-1] >= 30 * values[0]):
        axes.set_xscale("log", base=2)
    if len(values) <= MAX_TICKS:
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
    return dict(zip(labels, values.tolist(), strict=True))


def _tail(label: str, letters: int = 40) -> str:
    """Paths differ at their ends."""
    return label if len(label) <= letters else f"…{label[-letters:]}"
