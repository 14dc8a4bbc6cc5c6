"""CSV manifests, also as spreadsheets save them."""

import csv
import difflib
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from spkrec.data.lists import locate, parse_span, read_text
from spkrec.data.recording import SPLITS, Recording, clean_name
from spkrec.errors import InputError, refuse_all

REQUIRED = ("path", "speaker")
COLUMNS = (*REQUIRED, "split", "phrase", "session", "video", "start", "end")
DELIMITERS = ",;\t|"
TITLE_ROWS = 50
THOUSANDS = re.compile(r"[1-9]\d?,\d{3}")


def read_manifest(path: Path) -> list[Recording]:
    """The rows of a manifest. One error lists every bad row, numbered as a spreadsheet shows it."""
    text = read_text(path)
    delimiter, header_row, header = _find_header(path, text)
    _check_header(path, header)
    lines = io.StringIO(text)
    for _ in range(header_row):  # as lines, so that a stray quote in a title does no harm
        lines.readline()
    recordings, problems, number = [], [], header_row
    try:
        for number, row in enumerate(_rows(lines, delimiter), header_row + 1):
            if not any(row) or [cell.lower() for cell in row] == header:  # joined lists repeat the header
                continue
            origin = f"{path.name} row {number}"
            try:
                recordings.append(_recording(_cells(header, row, delimiter), path.parent, origin))
            except InputError as error:
                problems.append(f"{origin}: {error}")
    except csv.Error as error:
        problems.append(f"{path.name} row {number + 1}: a quote may be unclosed ({error})")
    refuse_all(problems, "rows")
    if not recordings:
        raise InputError(f"{path}: it lists no recordings")
    return recordings


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip().strip("\ufeff\u200b") for cell in row]


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, row number and column names of the first row that names the required columns."""
    for number, line in enumerate(text[: 1 << 16].split("\n")[:TITLE_ROWS], 1):
        for delimiter in DELIMITERS:
            header = next(_rows([line.lower()], delimiter), [])
            if set(REQUIRED) <= set(header):
                return delimiter, number, header
    first = text[:200].strip().partition("\n")[0][:80]
    raise InputError(f"{path}: a manifest needs a header with `path` and `speaker`; it begins {first!r}")


def _check_header(path: Path, header: list[str]) -> None:
    absent = [column for column in COLUMNS if column not in header]
    for name in header:
        if name in COLUMNS and header.count(name) > 1:
            raise InputError(f"{path}: it has two columns named {name!r}")
        # Other columns are ignored, so a misspelt one would change the results unseen.
        stem = re.split(r"[^a-z]", name)[0]
        meant = difflib.get_close_matches(name, absent, 1, 0.8) or [*{stem} & {"start", "end"} & {*absent}]
        if meant and name not in COLUMNS:
            raise InputError(f"{path}: is the column {name!r} meant to be {meant[0]!r}? Rename it either way")


def _cells(header: list[str], row: list[str], delimiter: str) -> dict[str, str]:
    if any(row[len(header) :]):
        raise InputError(f"it has more cells than the header; put quotes around a value with {delimiter!r}")
    cells = dict.fromkeys(COLUMNS, "") | dict(zip(header, row, strict=False))
    for column in COLUMNS:
        if "\n" in cells[column]:
            raise InputError(f"{column} runs over several lines; a quote may be unclosed")
    for time in (cells["start"], cells["end"]):
        if delimiter == "," and THOUSANDS.fullmatch(time):
            raise InputError(
                f"{time!r} may be {time.replace(',', '.')} or {time.replace(',', '')}; write one"
            )
    return cells


def _recording(cells: dict[str, str], folder: Path, origin: str) -> Recording:
    for column in REQUIRED:
        if not cells[column]:
            raise InputError(f"{column} is empty")
    split = {"enrol": "enroll", "": None}.get(cells["split"].lower(), cells["split"].lower())
    if split and split not in SPLITS:
        raise InputError(f"split is {cells['split']!r}; choose from {', '.join(SPLITS)}")
    start, end = parse_span(cells["start"], cells["end"])
    return Recording(
        source=locate(cells["path"], [folder]),
        name=cells["path"],
        speaker=clean_name(cells["speaker"]),
        phrase=clean_name(cells["phrase"]) or None,
        split=split,
        session=clean_name(cells["session"]) or None,
        video=locate(cells["video"], [folder]) if cells["video"] else None,
        start=start,
        end=end,
        origin=origin,
    )
