"""Kaldi data folders: wav.scp, utt2spk and, optionally, segments. Utterance ids become the names."""

import re
from pathlib import Path

from spkrec.data.lists import locate, parse_span, read_lines
from spkrec.data.recording import Recording, clean_name
from spkrec.errors import InputError, refuse_all

Table = dict[str, tuple[str, str]]  # id -> the rest of its line, and where that line is


def read_kaldi(folder: Path) -> list[Recording]:
    problems: list[str] = []
    files, speakers = (_read_table(folder / name, problems) for name in ("wav.scp", "utt2spk"))
    segmented = (folder / "segments").exists()
    utterances = _read_table(folder / "segments", problems) if segmented else files
    # Recipes run from two levels above their data folders, and write paths from there.
    bases = [folder, folder.resolve().parent.parent, Path.cwd()]
    sources = {}
    for key, (spelling, origin) in files.items():
        try:
            sources[key] = _source(spelling, bases)
        except InputError as error:
            problems.append(f"{origin}: {error}")
    recordings = []
    for name, (rest, origin) in utterances.items():
        try:
            key, start, end = _segment(rest) if segmented else (name, None, None)
            if key not in files or name not in speakers:
                raise InputError(
                    f"{key} is not in wav.scp" if key not in files else f"{name} is not in utt2spk"
                )
        except InputError as error:
            problems.append(f"{origin}: {error}")
            continue
        if key in sources:
            speaker, session = clean_name(speakers[name][0]), key if segmented else None
            recordings.append(
                Recording(sources[key], name, speaker, session=session, start=start, end=end, origin=origin)
            )
    problems += [f"{at}: {name} has no audio" for name, (_, at) in speakers.items() if name not in utterances]
    refuse_all(problems, "lines")
    if not recordings:
        raise InputError(f"{folder}: its tables list no recordings")
    return recordings


def _read_table(path: Path, problems: list[str]) -> Table:
    table: Table = {}
    for number, line in read_lines(path):
        key, *rest = line.split(maxsplit=1)
        origin = f"{path.name} line {number}"
        if not rest:
            problems.append(f"{origin}: {key} has no value")
        elif key in table:
            problems.append(f"{origin}: {key} is already on {table[key][1]}")
        else:
            table[key] = rest[0], origin
    return table


def _source(spelling: str, bases: list[Path]) -> Path:
    if spelling.endswith("|") or spelling.startswith("|") or spelling == "-":
        raise InputError(f"{spelling!r} is a pipe, and spkrec runs no commands; name the audio file itself")
    if re.search(r"\.ark:\d+$", spelling):
        raise InputError(f"{spelling!r} points into an archive; name an audio file")
    return locate(spelling, bases)


def _segment(text: str) -> tuple[str, float | None, float | None]:
    if len(fields := text.split()) != 3:
        raise InputError("expected an utterance, a recording, a start and an end")
    key, start, end = fields
    return key, *parse_span(
        start, "" if re.fullmatch(r"-1(\.0*)?", end) else end
    )  # -1 is Kaldi's "to the end"
