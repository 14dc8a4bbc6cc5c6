"""Figures for one column of a two-column paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from spkrec.reporting.pictures import mark_synthetic, missing_glyphs_allowed

COLUMN_INCHES = 3.3
# Okabe and Ito's colours suit colour-blind readers, and the dashes suit print in grey.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9", "#999999"]
DASHES = ["-", "--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 2)), (0, (6, 2, 1, 2))]
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "legend.fontsize": 7,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3 fonts
    "savefig.dpi": 300,
}


def save_for_paper(draw: Callable[[], Figure], stem: Path, synthetic: bool) -> None:
    """Call `draw` in the paper's style, and save its figure as PDF and PNG."""
    with matplotlib.rc_context(STYLE), missing_glyphs_allowed():
        figure = draw()
        if synthetic:
            mark_synthetic(figure)
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
        figure.savefig(stem.with_suffix(".png"))
