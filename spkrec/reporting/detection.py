"""One system's DET curves and score histograms, by kind of trial."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkrec import metrics
from spkrec.evaluation.scored import NONTARGET_KINDS, ScoredTrials
from spkrec.reporting.det import Curve, draw_curves

BINS = 50
COLOURS = {kind: f"C{index}" for index, kind in enumerate(("target", *NONTARGET_KINDS))}


def detection_figures(scored: ScoredTrials) -> dict[str, Figure]:
    """By file name: the DET curves, and a histogram of each score by kind of trial."""
    kinds = {kind: mask for kind in COLOURS if (mask := scored.of_kind(kind)).any()}
    if kinds.keys() == {"target"}:  # the non-targets have kinds that only another tool knows
        kinds["impostor"] = scored.nontarget
    figures = {"det": _det(scored, kinds), "score_histogram": _histogram(scored.score, kinds, "score")}
    for part in (name for name, has_values in scored.parts.items() if has_values):
        figures[f"{part}_histogram"] = _histogram(scored.scores(part), kinds, part)
    return figures


def _det(scored: ScoredTrials, kinds: dict[str, np.ndarray]) -> Figure:
    figure, axes = _blank("", "")
    against, curves = [kind for kind in kinds if kind != "target"], []
    for kind in against:
        column = scored.column_against(kind)
        scores = scored.scores(column)
        classes = scores[kinds["target"]], scores[kinds[kind]]
        name = kind if column == "score" else f"{kind} ({column})"
        curves.append((f"{name}: EER {100 * metrics.eer(*classes):.2f} %", Curve.of(*classes)))
    lines, labels = draw_curves(axes, curves, [{"color": COLOURS[kind]} for kind in against])
    axes.legend(lines, labels, loc="best", fontsize="small")
    return figure


def _histogram(scores: np.ndarray, kinds: dict[str, np.ndarray], name: str) -> Figure:
    figure, axes = _blank(name, "Share of its kind (%)")
    finite = {kind: scores[mask & np.isfinite(scores)] for kind, mask in kinds.items()}
    # A few wild scores would squeeze the rest into one bin, so they join the outermost bins.
    ends = [np.quantile(values, [0.001, 0.999]) for values in finite.values() if len(values)]
    edges = np.histogram_bin_edges(np.ravel(ends), BINS)
    for kind, values in finite.items():
        total = int(kinds[kind].sum())
        counts, _ = np.histogram(values.clip(edges[0], edges[-1]), BINS, (edges[0], edges[-1]))
        invalid = f", {total - len(values):,} not finite" if len(values) < total else ""
        label = f"{kind} ({total:,}{invalid})"
        shares = np.r_[0, 100 * counts / total, 0]
        axes.plot(np.r_[edges[0], edges], shares, drawstyle="steps-post", color=COLOURS[kind], label=label)
    axes.set_ylim(0, axes.get_ylim()[1] * (1 + 0.07 * len(kinds)))  # room for the legend
    axes.locator_params(nbins=5)
    axes.legend(loc="upper right", fontsize="small")
    return figure


def _blank(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    # Fixed margins and label positions spare matplotlib a pass that measures all the text.
    figure = Figure(figsize=(5.6, 4.8), dpi=100)
    axes = figure.add_axes((0.14, 0.12, 0.82, 0.85), xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_label_coords(0.5, -0.08)
    axes.yaxis.set_label_coords(-0.11, 0.5)
    axes.set_title("", y=1)
    return figure, axes
