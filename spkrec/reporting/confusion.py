"""The confusion matrix. Every job draws one, with Pillow, since matplotlib takes longer than a short job."""

import functools
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spkrec.metrics import Identification
from spkrec.reporting.formats import shortened

SIDE = 560  # pixels that the cells share
LINE = 14  # the height of a label
MAX_CELLS = 280  # more claims than this share cells
MAX_LETTERS = 24
NO_ANSWER = "(no valid score)"
# Indices 0 to 127 run from white to blue, for right answers; the rest from white to red, for errors.
BLUE_RGB, RED_RGB = (8, 69, 148), (203, 24, 29)
PALETTE = np.concatenate([np.linspace(255, rgb, 128) for rgb in (BLUE_RGB, RED_RGB)]).astype(np.uint8)
INK, RED = 127, 128  # the darkest blue, and where the reds start
PALEST = 30  # the shade of a cell with a tiny share, so that a single error stays visible


def confusion_picture(answers: Identification, names: Sequence[str], title: str) -> Image.Image:
    """True claims down and chosen ones across, shaded by their share of the row."""
    merged = math.ceil(len(names) / MAX_CELLS)  # claims in each row and column
    row_names = list(names[::merged])
    truth, best = answers.truth[answers.known], answers.best[answers.known]
    column_names = [*row_names, NO_ANSWER] if (best < 0).any() else row_names
    rows, columns = truth // merged, np.where(best < 0, len(row_names), best // merged)
    counts = np.zeros((2, len(row_names), len(column_names)), dtype=np.int64)
    np.add.at(counts, ((truth != best).astype(int), rows, columns), 1)
    right_counts, error_counts = counts
    wrong = error_counts > 0
    shown = np.where(wrong, error_counts, right_counts)  # a merged cell with both shows its errors
    shares = shown / np.maximum(counts.sum((0, 2)), 1)[:, None]
    shades = np.where(shown > 0, PALEST + shares * (INK - PALEST), 0).astype(np.uint8)

    cell = min(SIDE // len(row_names), 4 * LINE)  # pixels
    every = math.ceil(LINE / cell)  # small cells have room for a label only at every so many
    labels = {
        index: _text(shortened(column_names[index], MAX_LETTERS)) for index in range(0, len(row_names), every)
    }
    if len(column_names) > len(row_names):
        labels[len(row_names)] = _text(NO_ANSWER)
    margin = max(label.width for label in labels.values()) + 10
    left, top, heading = margin, 3 * LINE + 6, _text(title)
    width, height = cell * len(column_names), cell * len(row_names)
    picture = Image.new("L", (max(left + width + LINE, heading.width + 8, 420), top + height + margin))
    picture.paste(heading, (4, 4))
    picture.paste(_text("Rows: true. Columns: chosen. Errors in red."), (4, LINE + 8))
    cells = Image.fromarray(np.where(wrong, shades + RED, shades))
    picture.paste(cells.resize((width, height), Image.Resampling.NEAREST), (left, top))
    ImageDraw.Draw(picture).rectangle((left - 1, top - 1, left + width, top + height), outline=INK // 2)
    for index, label in labels.items():
        middle = index * cell + (cell - LINE) // 2
        picture.paste(label.transpose(Image.Transpose.ROTATE_90), (left + middle, top + height + 4))
        if index < len(row_names):
            picture.paste(label, (left - 4 - label.width, top + middle))
    for row, column in np.argwhere(shown).tolist():
        if cell >= LINE and (count := _text(str(shown[row, column]), 255)).width <= cell + 1:
            corner = left + column * cell + (cell - count.width) // 2, top + row * cell + (cell - LINE) // 2
            white = RED if wrong[row, column] else 0  # of this cell's half of the palette
            is_dark = shades[row, column] > INK * 0.6
            picture.paste(white if is_dark else white + INK, corner, count)
    picture.putpalette(PALETTE.tobytes())
    return picture


def commonest_errors(
    answers: Identification, names: Sequence[str], most: int = 20
) -> list[tuple[str, str, int]]:
    """The commonest (true, chosen, number of recordings), for when the picture has too many rows to label."""
    errors = np.stack([answers.truth, answers.best], axis=1)[answers.known & ~answers.correct]
    pairs, counts = np.unique(errors, axis=0, return_counts=True)
    labels = [*names, NO_ANSWER]  # no answer is -1
    order = np.argsort(-counts, kind="stable")[:most]
    return [(labels[pairs[i, 0]], labels[pairs[i, 1]], int(counts[i])) for i in order]


@functools.lru_cache(maxsize=1024)
def _text(text: str, ink: int = INK) -> Image.Image:
    text = " ".join(text.split())
    label = Image.new("L", (math.ceil(_font().getlength(text)) + 1, LINE))
    ImageDraw.Draw(label).text((0, 0), text, fill=ink, font=_font())
    return label


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    """The font that ships with matplotlib, found without importing it. It covers many scripts."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 11)
