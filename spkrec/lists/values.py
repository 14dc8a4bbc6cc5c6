"""What the cells of a list hold: paths, times and sides."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from spkrec.errors import InputError

VOXCELEB_SPEAKER = r"^(id\d+)/"
URL = re.compile(r"[a-z][a-z0-9+.-]+:/[/\\]|(data|file|concat|pipe|subfile):", re.I)


def locate(spelling: str, folders: Sequence[Path]) -> Path:
    """The file that a list names, looked for in each of `folders` in turn.

    Other slashes and Unicode forms are tried too. If there is no such file, the path is in the first folder.
    """
    if URL.match(spelling):
        raise InputError(f"{spelling} is a URL; download it and list the file")
    slashed = spelling.replace("\\", "/")
    forms = (spelling, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    candidates = (folder / form for folder in folders for form in forms)
    return next(filter(os.path.exists, candidates), folders[0] / slashed)


def parse_span(start: str, end: str) -> tuple[float | None, float | None]:
    first, last = parse_seconds(start, "start"), parse_seconds(end, "end")
    if last is not None and last <= (first or 0):
        raise InputError(f"end {end} is not after start {start or 0}")
    return first, last


def parse_samples(start: str, end: str, sample_rate: int) -> tuple[float | None, float | None]:
    """A span that counts samples, in seconds."""
    for text in (start, end):
        if not re.fullmatch(r"\d*(\.0*)?", text):
            raise InputError(
                f"{text!r} is no whole number of samples, which SpeechBrain's start and stop count; "
                "for seconds, name the columns start and end"
            )
    if start == end == "0":  # SpeechBrain's whole file
        return None, None
    first, last = parse_span(start, end)
    return (None if first is None else first / sample_rate), (None if last is None else last / sample_rate)


def parse_side(text: str) -> int | None:
    """The number from 0 of the audio channel that a cell names, or None for an empty cell."""
    if not text:
        return None
    if text.upper() in ("A", "B"):
        return "AB".index(text.upper())
    if not re.fullmatch(r"[0-9]{1,2}(\.0)?", text):
        raise InputError(
            f"channel is {text!r}; give A, B or a number from 0, or rename a column that means something else"
        )
    return int(float(text))


def side_name(side: int) -> str:
    return {0: "A", 1: "B"}.get(side, str(side))


def parse_seconds(text: str, column: str) -> float | None:
    if not text:
        return None
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{column} is {text!r}; give seconds from 0 up, such as 12.5")
    return value
