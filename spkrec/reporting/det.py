"""Detection error trade-off curves."""

import textwrap
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkrec.metrics.arrays import Values, both_classes
from spkrec.reporting.paper import COLUMN_INCHES, DASHES
from spkrec.reporting.pictures import literal

TICKS = np.array([0.0001, 0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95, 99]) / 100
FINE_TICKS = np.array([0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60, 80]) / 100
WIDEST_RATE = 0.5  # the axes reach at least this rate, and further if a curve lies beyond
NARROWEST_RATE = 0.02  # and at least down to this one
POINTS = 2000  # for a long curve, spaced evenly on the axis

probit = np.vectorize(NormalDist().inv_cdf, otypes=[float])


class Curve(NamedTuple):
    """The error rates (points,) of a DET curve. Rates of 0 and 1 are left out: they have no probit."""

    false_accept: np.ndarray
    miss: np.ndarray

    @classmethod
    def of(cls, targets: Values, nontargets: Values) -> "Curve":
        targets, nontargets = map(np.sort, both_classes(targets, nontargets))
        thresholds = np.unique(targets)
        if len(targets) > POINTS:
            ends = np.geomspace(1, len(targets), POINTS // 2).astype(int)
            thresholds = np.unique(targets[np.r_[ends - 1, -ends]])
        thresholds = np.union1d(thresholds, nontargets[[0, -1]])

        def rejected(scores: np.ndarray) -> np.ndarray:
            """(2 × thresholds,): the share rejected just below and just above each threshold."""
            counts = [
                np.searchsorted(scores, thresholds, "left"),
                np.searchsorted(scores, thresholds, "right"),
            ]
            return np.stack(counts, 1).ravel() / len(scores)

        rates = np.stack([1 - rejected(nontargets), rejected(targets)])
        return cls(*rates[:, ((rates > 0) & (rates < 1)).all(0)])


def draw_curves(
    axes: Axes, curves: Sequence[tuple[str, Curve]], styles: Sequence[dict]
) -> tuple[list, list[str]]:
    """Draw curves on normal-deviate axes that reach as far as they do. Returns the lines and their labels."""
    lines, labels = [], []
    for (label, curve), style in zip(curves, styles, strict=False):
        points = probit(np.array(curve))
        single = points.size and not np.ptp(points, axis=1).any()  # a line through one point is invisible
        lines += axes.plot(*points, marker="o" if single else "", **style)
        labels.append(literal(label if points.size else f"{label} (no curve)"))
    drawn = [np.array(curve) for _, curve in curves if len(curve.miss)]
    nearest = [rates.max(0).min() for rates in drawn]  # how far out each curve meets the diagonal
    # The axes' limits, in normal deviates and with a margin.
    highest = probit(max([WIDEST_RATE, *nearest])) + 0.3
    in_view = [rates[:, probit(rates.max(0)) <= highest] for rates in drawn]
    lowest = probit(min([NARROWEST_RATE, *(rates.min() for rates in in_view)])) - 0.15
    ticks = FINE_TICKS if lowest > probit(0.0005) else TICKS
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(probit(ticks), [f"{100 * tick:g}" for tick in ticks])
    axes.axline((0, 0), slope=1, linestyle=":", color="grey", linewidth=0.6)
    axes.set(xlim=(lowest, highest), ylim=(lowest, highest))
    axes.set(xlabel="False accepts (%)", ylabel="Misses (%)")
    axes.grid(alpha=0.3)
    return lines, labels


def overlaid(curves: dict[str, Curve], title: str | None = None) -> Figure:
    """Several systems' curves, sized for one column of a paper, with the legend below them."""
    named = [(textwrap.fill(name, 44), curve) for name, curve in curves.items()]
    columns = 2 if max(map(len, curves)) <= 12 else 1
    text_lines = sum(len(name.splitlines()) for name, _ in named)
    height = COLUMN_INCHES + 0.14 * np.ceil(text_lines / columns)
    figure = Figure(figsize=(COLUMN_INCHES, height), layout="constrained")
    lines, labels = draw_curves(figure.add_subplot(), named, [{"linestyle": dashes} for dashes in DASHES])
    figure.legend(
        lines, labels, loc="outside lower center", ncols=columns, title=title, frameon=False, handlelength=3
    )
    return figure
