"""DET curves and score histograms."""

from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkrec.evaluation.results import NONTARGET_KINDS, ScoredTrials
from spkrec.metrics import Roc

DET_TICKS = np.array([0.001, 0.01, 0.1, 1, 5, 20, 50, 80]) / 100
BINS = 50
COLOURS = {kind: f"C{index}" for index, kind in enumerate(("target", *NONTARGET_KINDS))}

probit = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def detection_figures(scored: ScoredTrials) -> dict[str, Figure]:
    """By file name: the DET curves, and a histogram of each score by kind of trial."""
    kinds = {kind: mask for kind in COLOURS if (mask := scored.of_kind(kind)).any()}
    if kinds.keys() == {"target"}:  # another tool's own names for kinds
        kinds["impostor"] = scored.nontarget
    figures = {"det": _det(scored, kinds), "score_histogram": _histogram(scored.score, kinds, "score")}
    for part in (name for name, has_values in scored.parts.items() if has_values):
        figures[f"{part}_histogram"] = _histogram(scored.scores(part), kinds, part)
    return figures


def _det(scored: ScoredTrials, kinds: dict[str, np.ndarray]) -> Figure:
    figure, axes = _blank("False accepts (%)", "Misses (%)")
    # The axes reach down to the rarest error that these trials can show.
    rarest = np.clip(1 / max(mask.sum() for mask in kinds.values()), DET_TICKS[0], DET_TICKS[2])
    ticks = DET_TICKS[np.searchsorted(DET_TICKS, rarest, side="right") - 1 :]
    limits = probit(ticks[[0, -1]]) + np.array([-0.1, 0.0])
    for kind in (kind for kind in kinds if kind != "target"):
        column = scored.judge(kind)
        scores = scored.scores(column)
        hull = Roc.of(scores[kinds["target"]], scores[kinds[kind]]).hull()
        # Straight edges of the hull bend on normal-deviate axes.
        along = np.linspace(0, len(hull.misses) - 1, 12 * (len(hull.misses) - 1) + 1)
        miss, false_accept = (np.interp(along, np.arange(len(rate)), rate) for rate in hull.rates())
        x, y, equal = (probit(np.clip(rate, ticks[0], 0.99)) for rate in (false_accept, miss, hull.eer()))
        label = f"{kind}{'' if column == 'score' else f' ({column})'}: EER {100 * hull.eer():.2f} %"
        axes.plot(x, y, color=COLOURS[kind], label=label)
        axes.plot(equal, equal, "o", color=COLOURS[kind])
    axes.plot(limits, limits, ":", color="grey", linewidth=0.8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(probit(ticks), [f"{100 * tick:g}" for tick in ticks])
    axes.set(xlim=limits, ylim=limits)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right", fontsize="small")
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
