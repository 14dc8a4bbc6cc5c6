"""Figures and arrays as pictures."""

import warnings
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from spkrec.metrics.arrays import as_array


def as_picture(source: Any, synthetic: bool = False) -> Image.Image:
    """From a figure, values (H, W) to colour, or RGB (H, W, 3 or 4) in [0, 1] or 0 to 255."""
    if isinstance(source, Figure):
        if synthetic:
            source.text(0.995, 0.005, "synthetic data", ha="right", va="bottom", color="firebrick")
        canvas = FigureCanvasAgg(source)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
    else:
        pixels = as_array(source, np.float64)
        if pixels.ndim == 2:
            values = np.ma.masked_invalid(pixels)
            pixels = colormaps["viridis"]((values - values.min()) / (np.ma.ptp(values) or 1))
        pixels = (pixels * (255 if pixels.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def literal(text: str) -> str:
    """Keep matplotlib from reading users' text as mathematics."""
    return text.replace("$", r"\$")
