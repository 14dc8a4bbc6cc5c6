"""What manifests, Kaldi tables and trial lists share: their text, paths and times."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from spkrec.errors import InputError

MAX_MEGABYTES = 512  # VoxCeleb 2's million rows take about 60
URL = re.compile(r"[a-z][a-z0-9+.-]+:/[/\\]|(data|file|concat|pipe|subfile):", re.I)


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        if path.stat().st_size > MAX_MEGABYTES << 20:
            raise InputError(f"{path}: it is larger than the limit of {MAX_MEGABYTES} MB for a list")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror})") from error
    if "\0" in text:
        raise InputError(f'{path}: it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"')
    return text


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines, without blank ones and comments."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield number, line


def locate(spelling: str, folders: Sequence[Path]) -> Path:
    """The file that a list names, which another system may have spelt with other slashes or accents."""
    if URL.match(spelling):
        raise InputError(f"{spelling} is a URL; download it and list the file")
    slashed = spelling.replace("\\", "/")
    forms = (spelling, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    candidates = (folder / form for folder in folders for form in forms)
    return next(filter(os.path.exists, candidates), folders[0] / slashed)


def parse_span(start: str, end: str) -> tuple[float | None, float | None]:
    first, last = _seconds(start, "start"), _seconds(end, "end")
    if last is not None and last <= (first or 0):
        raise InputError(f"end {end} is not after start {start or 0}")
    return first, last


def _seconds(text: str, column: str) -> float | None:
    if not text:
        return None
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{column} is {text!r}; give seconds from 0 up, such as 12.5")
    return value
