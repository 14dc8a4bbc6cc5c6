"""Manifests: spkrec's own, as spreadsheets save them, and other tools' lists of recordings."""

import difflib
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from spkrec.data.headers import read_header
from spkrec.data.recording import LOOSE_OVERRUN, SPLITS, Recording, clean_name
from spkrec.errors import InputError, refuse_all
from spkrec.lists.columns import MANIFEST
from spkrec.lists.layouts import Layout, find_layout
from spkrec.lists.rows import Row, read_rows
from spkrec.lists.text import check_size
from spkrec.lists.values import VOXCELEB_SPEAKER, locate, parse_samples, parse_seconds, parse_side, parse_span

OWN_COLUMNS = ("split", "phrase", "session", "video", "start", "end", "offset", "channel")
# A column with one of these words in its name may say which audio is meant.
PART_WORDS = {
    "start": {"start", "begin", "beg", "tbeg", "onset", "offset"},
    "end": {"end", "stop", "tend"},
    "side": {"channel", "chan", "side"},
}
# A column with one of these may be the length of a segment that has only a start.
LENGTH_WORDS = {"duration", "dur", "tdur", "length", "len", "frames", "samples"}
SPEECHBRAIN = {"id", "wav", "start", "stop"}
VOXCELEB_SETS = {"1": "enroll", "2": "dev", "3": "test"}
THOUSANDS = re.compile(r"[1-9]\d?,\d{3}")  # such as 1,250, whose comma may or may not be a decimal one


def read_manifest(path: Path, columns: str | Sequence[str] | None = None) -> list[Recording]:
    """The rows of a manifest. One error lists every bad row, numbered as a spreadsheet shows it."""
    check_size(path)
    layout = _recognised(find_layout(path, MANIFEST, columns))
    _refuse_near_misses(layout)
    folders = [path.parent]
    if "client_id" in layout.header:  # Common Voice
        folders.append(path.parent / "clips")
    elif not layout.header:  # VoxCeleb
        folders.append(path.parent / "wav")
    sample_rate = functools.cache(lambda source: read_header(source).sample_rate)
    recordings, problems = [], []
    for row in read_rows(layout):
        origin = f"{path.name} row {row.number}"
        try:
            recordings.append(_recording(_checked_cells(row, layout), folders, origin, sample_rate))
        except InputError as error:
            problems.append(f"{origin}: {error}")
    refuse_all(problems, "rows")
    if not recordings:
        raise InputError(f"{path}: it lists no recordings")
    return recordings


def _recognised(layout: Layout) -> Layout:
    """The layout, corrected for two kinds of list whose columns mean something else than they seem to.

    SpeechBrain's `start` and `stop` count samples, and VoxCeleb's iden_split.txt starts with a set's number.
    """
    renames = {}
    if set(layout.header) >= SPEECHBRAIN and not layout.named:
        renames = {"start": "start_sample", "end": "end_sample"}
    elif not layout.header and not layout.named and _is_identification_split(layout):
        renames = {"speaker": "voxceleb_set"}
    return replace(layout, columns=tuple(renames.get(name, name) for name in layout.columns))


def _is_identification_split(layout: Layout) -> bool:
    """VoxCeleb's iden_split.txt has a set, 1 to 3, where its other lists have the speaker."""
    paths = {}
    for row in read_rows(layout):
        number, path = row.cells["speaker"], row.cells.get("path", "").replace("\\", "/")
        if number not in VOXCELEB_SETS or "/" not in path:
            return False
        paths[path] = number
    if "iden_split" in layout.path.name or all(re.match(VOXCELEB_SPEAKER, path) for path in paths):
        return True
    if all(number in path.split("/") for path, number in paths.items()):  # speakers named 1 to 3
        return False
    raise InputError(
        f"{layout.path}: its first column could be speakers, or the sets of VoxCeleb's iden_split.txt; "
        "name the columns speaker,path or voxceleb_set,path with data.columns"
    )


def _refuse_near_misses(layout: Layout) -> None:
    """Refuse a column that looks like a misspelling of a known one, since unknown columns have no effect."""
    present = {name.removesuffix("_sample") for name in layout.columns if name in MANIFEST.roles}
    absent = [name for name in OWN_COLUMNS if name not in present and name not in layout.header]
    for name in layout.columns:
        if not name or name in MANIFEST.roles or name == "channels":  # a count of channels, not a side
            continue
        words = set(re.split(r"[^a-z]+", name))
        meant = difflib.get_close_matches(name, absent, 1, 0.8)
        meant += [role for role, signs in PART_WORDS.items() if words & signs and role not in present]
        if words & LENGTH_WORDS and "start" in present and present.isdisjoint(("end", "duration")):
            meant.append("duration")
        if meant:
            raise InputError(
                f"{layout.path}: is the column {name!r} meant to be {meant[0]!r}? Rename it either way"
            )


def _checked_cells(row: Row, layout: Layout) -> dict[str, str]:
    """The row's cells by column, with "" for each known column that the manifest lacks."""
    if row.problem:
        raise InputError(row.problem)
    cells = dict.fromkeys(MANIFEST.roles, "") | row.cells
    for column in MANIFEST.roles:
        if "\n" in cells[column]:
            raise InputError(f"{column} runs over several lines; a quote may be unclosed")
    for time in (cells["start"], cells["end"], cells["duration"]):
        if layout.separator == "," and THOUSANDS.fullmatch(time):
            raise InputError(
                f"{time!r} may be {time.replace(',', '.')} or {time.replace(',', '')}; write one"
            )
    if number := cells["voxceleb_set"]:
        cells["split"] = VOXCELEB_SETS.get(number, number)
        cells["speaker"] = cells["speaker"] or cells["path"].replace("\\", "/").partition("/")[0]
    for column in MANIFEST.required:
        if not cells[column]:
            raise InputError(f"{column} is empty")
    return cells


def _recording(
    cells: dict[str, str], folders: list[Path], origin: str, sample_rate: Callable[[Path], int]
) -> Recording:
    split = cells["split"].lower() or None
    if split == "enrol":
        split = "enroll"
    if split and split not in SPLITS:
        raise InputError(f"split is {cells['split']!r}; choose from {', '.join(SPLITS)}")
    source = locate(cells["path"], folders)
    start, end = parse_span(cells["start"], cells["end"])
    if cells["start_sample"] or cells["end_sample"]:
        if start is not None or end is not None:
            raise InputError("it has times both in seconds and in samples; give one kind")
        start, end = parse_samples(cells["start_sample"], cells["end_sample"], sample_rate(source))
    overrun = Recording.overrun
    if end is None and (duration := parse_seconds(cells["duration"], "duration")) is not None:
        end = round((start or 0) + duration, 9)
        if not start:  # the duration may then be the file's own length, rounded up
            overrun = LOOSE_OVERRUN
    return Recording(
        source=source,
        name=cells["path"],
        speaker=clean_name(cells["speaker"]),
        phrase=clean_name(cells["phrase"]) or None,
        split=split,
        session=clean_name(cells["session"]) or None,
        video=locate(cells["video"], folders) if cells["video"] else None,
        start=start,
        end=end,
        origin=origin,
        side=parse_side(cells["side"]),
        overrun=overrun,
        extra={name: text for name, text in cells.items() if name and name not in MANIFEST.roles},
    )
