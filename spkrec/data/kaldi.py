"""Kaldi data folders: wav.scp and utt2spk, perhaps with segments and reco2file_and_channel."""

import re
from dataclasses import replace
from pathlib import Path

from spkrec.data.headers import read_header
from spkrec.data.pipes import parse_pipe
from spkrec.data.recording import LOOSE_OVERRUN, Recording, clean_name
from spkrec.errors import InputError, refuse_all
from spkrec.lists.text import check_size, is_comment, read_lines
from spkrec.lists.values import locate, parse_side, parse_span

Table = dict[str, tuple[str, str]]  # id -> the rest of its line, and where that line is

NIST_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_kaldi(folder: Path) -> list[Recording]:
    """A recording for each utterance, named by its id. One error lists every bad line."""
    problems: list[str] = []
    files, speakers = (_read_table(folder / name, problems) for name in ("wav.scp", "utt2spk"))
    segmented = (folder / "segments").exists()
    utterances = _read_table(folder / "segments", problems) if segmented else files
    sources = _sources(folder, files, problems)
    recordings = []
    for name, (rest, origin) in utterances.items():
        try:
            key, *segment = rest.split() if segmented else [name]
            if key not in files:
                raise InputError(f"{key} is not in wav.scp")
            if name not in speakers:
                raise InputError(f"{name} is not in utt2spk")
            if key in sources:  # else its line of wav.scp is already among the problems
                speaker, _ = speakers[name]
                whole = replace(sources[key], name=name, speaker=clean_name(speaker), origin=origin)
                recordings.append(_segment(whole, key, segment) if segmented else whole)
        except InputError as error:
            problems.append(f"{origin}: {error}")
    problems += [f"{at}: {name} has no audio" for name, (_, at) in speakers.items() if name not in utterances]
    refuse_all(problems, "lines")
    if not recordings:
        raise InputError(f"{folder}: its tables list no recordings")
    return recordings


def _read_table(path: Path, problems: list[str]) -> Table:
    check_size(path)
    table: Table = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip() or is_comment(line):
            continue
        key, *rest = line.strip().split(maxsplit=1)
        origin = f"{path.name} line {number}"
        if not rest:
            problems.append(f"{origin}: {key} has no value")
        elif key in table:
            problems.append(f"{origin}: {key} is already on {table[key][1]}")
        else:
            table[key] = rest[0], origin
    return table


def _sources(folder: Path, files: Table, problems: list[str]) -> dict[str, Recording]:
    """The file and side of each of Kaldi's recordings."""
    # Recipes run from two levels above their data folders, and write paths from there.
    bases = [folder, folder.resolve().parent.parent, Path.cwd()]
    listed = folder / "reco2file_and_channel"
    calls = _read_table(listed, problems) if listed.exists() else {}
    sources = {}
    for key, (spelling, origin) in files.items():
        try:
            side = None
            if spelling.endswith("|") or spelling.startswith("|") or spelling == "-":
                spelling, side = parse_pipe(spelling)
            if re.search(r"\.ark:\d+$", spelling):
                raise InputError(f"{spelling!r} points into an archive; name an audio file")
            path = locate(spelling, bases)
            # reco2file_and_channel names a side of the original call. It does not apply to a file or a
            # pipe that already gives one side alone.
            if side is None and key in calls and read_header(path).channels > 1:
                side = _call_side(*calls[key])
            sources[key] = Recording(path, key, side=side, unique_name=True)
        except InputError as error:
            problems.append(f"{origin}: {error}")
    return sources


def _call_side(text: str, origin: str) -> int:
    fields = text.upper().split()
    if len(fields) != 2 or fields[1] not in NIST_SIDES:
        raise InputError(f"expected a recording, a file and the side A or B on {origin}")
    return NIST_SIDES[fields[1]]


def _segment(whole: Recording, session: str, fields: list[str]) -> Recording:
    """The part of `whole` that a line of `segments` names. Its fields are start, end and perhaps channel."""
    if len(fields) not in (2, 3):
        raise InputError("expected an utterance, a recording, a start, an end and perhaps a channel")
    to_the_end = re.fullmatch(r"-1(\.0*)?", fields[1])
    start, end = parse_span(fields[0], "" if to_the_end else fields[1])
    side = parse_side(fields[2]) if len(fields) == 3 else None
    if whole.side is not None:
        if side not in (None, 0, whole.side):  # 0 is the only channel that a pipe with a side puts out
            raise InputError(f"it names channel {side}, but {session} is channel {whole.side} alone")
        side = whole.side
    return replace(whole, session=session, start=start, end=end, side=side, overrun=LOOSE_OVERRUN)
