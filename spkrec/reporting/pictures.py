"""Figures and arrays as pictures."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from spkrec.metrics.arrays import as_array


def as_picture(source: Any, synthetic: bool = False) -> Image.Image:
    """An RGB picture of a figure, of values (H, W) to colour, or of pixels (H, W, 3 or 4) up to 1 or 255."""
    if isinstance(source, Figure):
        if synthetic:
            mark_synthetic(source)
        canvas = FigureCanvasAgg(source)
        with missing_glyphs_allowed():
            canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
    else:
        pixels = as_array(source, np.float64)
        if pixels.ndim == 2:
            values = np.ma.masked_invalid(pixels)
            pixels = colormaps["viridis"]((values - values.min()) / (np.ma.ptp(values) or 1))
        pixels = (pixels * (255 if pixels.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def mark_synthetic(figure: Figure) -> None:
    """Write "synthetic data" up the figure's right edge, and make room for it."""
    figure.text(0.998, 0.01, "synthetic data", ha="right", va="bottom", rotation=90, color="firebrick")
    if isinstance(layout := figure.get_layout_engine(), ConstrainedLayoutEngine):
        layout.set(rect=(0, 0, 1 - 0.12 / figure.get_figwidth(), 1))


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, without a warning for each letter."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def literal(text: str) -> str:
    """Keep matplotlib from reading users' text as mathematics."""
    return text.replace("$", r"\$")
