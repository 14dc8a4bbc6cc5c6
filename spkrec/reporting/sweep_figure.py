"""The headline metric against the swept parameters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from spkrec.reporting.formats import is_rate, paper_heading, shortened
from spkrec.reporting.paper import COLUMN_INCHES, DASHES
from spkrec.reporting.pictures import literal
from spkrec.reporting.settings import is_number
from spkrec.reporting.sweep_rows import Row, ordered_labels

MARKERS = "osD^vPX"
MAX_TICKS = 12
MAX_LEGEND = 24
LEGEND_LETTERS, HANDLE_LETTERS = 56, 9  # the width of a paper's legend, and of the line before each label
MAX_WITH_BARS = 8  # lines; more would vanish behind their bars


class Lines(NamedTuple):
    """A sweep's rows as lines. The numeric parameter with most values runs along the x axis."""

    across: str  # the parameter on the x axis
    numeric: bool  # whether all its values are numbers
    others: list[str]  # the other parameters that vary; each setting of them is a line
    rows: dict[str, list[Row]]  # by the line's label

    @classmethod
    def of(cls, rows: Sequence[Row], parameters: Sequence[str]) -> "Lines":
        sizes = {key: len(ordered_labels(rows, key)) for key in parameters}
        varied = [key for key in parameters if sizes[key] > 1] or list(parameters)
        across = max(varied, key=lambda key: (_numeric(rows, key), sizes[key]), default="")
        others = [key for key in varied if key != across]
        lines: dict[str, list[Row]] = {}
        for row in rows:
            lines.setdefault(", ".join(row.label(key) for key in others), []).append(row)
        return cls(across, _numeric(rows, across), others, lines)


def sweep_figure(rows: Sequence[Row], parameters: Sequence[str], metric: str, paper: bool = False) -> Figure:
    """The metric against the parameters, sized for the screen or for one column of a paper."""
    lines = Lines.of(rows, parameters)
    figure = Figure(
        figsize=(5.6, 3.8) if len(lines.rows) <= MAX_WITH_BARS else (8, 4.8), dpi=120, layout="constrained"
    )
    axes = figure.add_subplot(xlabel=literal(lines.across), ylabel=paper_heading(metric))
    positions = _lay_out_axis(axes, rows, lines.across, letters=36 if paper else 80)
    count = len(lines.rows)
    unit = 100 if is_rate(metric) else 1
    with_bars = count <= MAX_WITH_BARS and any(row.interval(metric) for row in rows)
    handles: list[Any] = []
    styles = _styles(lines)
    for index, line in enumerate(lines.rows.values()):
        line.sort(key=lambda row: positions[row.label(lines.across)])
        x = [positions[row.label(lines.across)] for row in line]
        y = unit * np.array([row.mean(metric) for row in line], dtype=float)
        ends = unit * np.array([row.interval(metric) or (np.nan, np.nan) for row in line]).T
        # Points of one value stand side by side, so that their bars stay apart.
        spacing = 0.035 if paper else 0.06
        inches = (index - (count - 1) / 2) * spacing if with_bars else 0
        aside = axes.transData + ScaledTranslation(inches, 0, figure.dpi_scale_trans)
        bars = np.abs(ends - y) if with_bars else None
        handles.append(axes.errorbar(x, y, bars, elinewidth=0.7, **styles[index]))
        for artist in handles[-1].get_children():
            artist.set_transform(aside)
    if paper:
        figure.set_size_inches(COLUMN_INCHES, 2.5)
    elif with_bars:
        axes.set_title("With 95 % intervals", fontsize="medium")
    if lines.others:
        _add_legend(figure, handles, lines, paper)
    axes.grid(alpha=0.3)
    return figure


def _styles(lines: Lines) -> list[dict[str, Any]]:
    """A style for each line. The colour shows the first of `lines.others`.

    The marker and dashes show the remaining parameters, or repeat the first if it is the only one.
    """
    settings = [[line[0].label(key) for key in lines.others] for line in lines.rows.values()]
    colours = list(dict.fromkeys(tuple(setting[:1]) for setting in settings))
    shapes = list(dict.fromkeys(tuple(setting[1:] or setting) for setting in settings))
    styles = []
    for setting in settings:
        shape = shapes.index(tuple(setting[1:] or setting))
        dashes = DASHES[shape % len(DASHES)] if lines.numeric else "none"  # categories have no order
        colour = f"C{colours.index(tuple(setting[:1]))}"
        styles.append({"color": colour, "marker": MARKERS[shape % len(MARKERS)], "linestyle": dashes})
    return styles


def _add_legend(figure: Figure, handles: list[Any], lines: Lines, paper: bool) -> None:
    labels = [literal(shortened(label, 40)) for label in lines.rows][:MAX_LEGEND]
    names = [literal(key) for key in lines.others]
    if len(lines.rows) > MAX_LEGEND:
        names.append(f"(first {MAX_LEGEND})")
    options: dict[str, Any]
    if paper:
        fitting = LEGEND_LETTERS // (max(map(len, labels)) + HANDLE_LETTERS)
        columns = max(min(len(labels), fitting), 1)
        options = {
            "title": ", ".join(names),
            "loc": "outside lower center",
            "ncols": columns,
            "frameon": False,
        }
        figure.set_figheight(figure.get_figheight() + 0.15 * (1 + math.ceil(len(labels) / columns)))
    else:
        size = "small" if len(labels) < MAX_LEGEND * 2 / 3 else "x-small"
        options = {"title": "\n".join(names), "loc": "outside right upper", "fontsize": size}
    figure.legend(handles[:MAX_LEGEND], labels, **options)


def _numeric(rows: Sequence[Row], parameter: str) -> bool:
    values = [row.setting.get(parameter) for row in rows]
    return all(is_number(value) and math.isfinite(float(str(value))) for value in values)


def _lay_out_axis(axes: Axes, rows: Sequence[Row], parameter: str, letters: int) -> dict[str, float]:
    """Set the scale and ticks of an x axis with room for `letters`, and return each value's position."""
    labels = ordered_labels(rows, parameter)
    if not _numeric(rows, parameter):
        crowded = (max(map(len, labels)) + 1) * len(labels) > letters
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
        axes.set_xticks(
            range(len(labels)), [literal(shortened(label, letters // 2)) for label in labels], **slanted
        )
        axes.set_xlim(-0.5, len(labels) - 0.5)
        return {label: index for index, label in enumerate(labels)}
    values = np.array(labels, dtype=float)
    if len(values) > 2 and values[0] > 0:
        are_powers_of_two = all(np.log2(values) % 1 == 0)
        if are_powers_of_two or values[-1] >= 30 * values[0]:
            axes.set_xscale("log", base=2)
    if len(values) <= MAX_TICKS:
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
    return dict(zip(labels, values.tolist(), strict=True))
