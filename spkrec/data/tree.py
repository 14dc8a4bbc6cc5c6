"""Corpora with one folder per speaker. Deeper folders, such as LibriSpeech's chapters, are sessions."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from spkrec.data.recording import Recording, clean_name
from spkrec.errors import InputError
from spkrec.lists.names import SUFFIXES

HIDDEN = (".", "__MACOSX", "@eaDir")
# Transcripts and the like, which corpora keep beside their audio.
COMPANIONS = (".txt", ".csv", ".tsv", ".json", ".md", ".lab", ".phn", ".wrd", ".textgrid", ".ini", ".db")
# What corpora call their parts and formats, and TIMIT its regions.
PART = re.compile(
    r"(vox\d_)?(train|training|dev|test|eval|val|valid|validation|enroll?|enroll?ment|background)"
    r"([-_](clean|other|wav|aac|mp4|set)(-\d+)?)?|wav|wavs|flac|aac|mp4|audio|clips|data|dr[1-8]",
    re.I,
)
GIVEN_NAMES = ("Dev", "Val")  # they match PART, but spelt so they are likely to be people
VOXCELEB_ID = re.compile(r"id\d{5}")
MAX_NAMED = 10  # in a message

log = logging.getLogger(__name__)


def read_tree(root: Path) -> list[Recording]:
    """A recording for each audio or video file below `root`. Its speaker is the first folder of its path."""
    recordings, loose, used = [], [], set()
    for path in media_files(root):
        name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
        *folders, _ = name.split("/")
        if folders:
            used.add(folders[0])
            session = clean_name("/".join(folders[1:])) or None
            recordings.append(Recording(path, name, clean_name(folders[0]), session=session))
        else:
            loose.append(name)
    if not recordings:
        raise InputError(
            f"{root}: no recordings in speakers' folders. Lay them out as {root / 'alice' / 'take1.wav'}, "
            "or give the path of a manifest"
        )
    if loose:
        log.warning("%s: skipped %d files in no speaker's folder, such as %s", root, len(loose), loose[0])
    if empty := [path.name for path in _visible(root) if path.is_dir() and path.name not in used]:
        log.warning("%s: skipped folders with no recordings: %s", root, ", ".join(empty))
    return recordings


def describe_speakers(root: Path, recordings: Sequence[Recording]) -> str:
    speakers = sorted({recording.speaker for recording in recordings})
    return f"speakers found in {root} ({len(speakers)}): {_some(speakers)}"


def refuse_folder_above(root: Path, recordings: Sequence[Recording], several: bool = False) -> None:
    """Refuse a `root` whose folders are evidently not speakers, as when it is a level above the right one.

    `several` says that more than one speaker is expected, so that a lone folder of folders is refused too.
    """
    speakers = sorted({recording.speaker for recording in recordings})
    inner = {recording.session.partition("/")[0] for recording in recordings if recording.session}
    parts = [speaker for speaker in speakers if PART.fullmatch(speaker) and speaker not in GIVEN_NAMES]
    alone = len(speakers) == 1 and len(inner) > 1 and (several or bool(parts))
    ids_inside = any(map(VOXCELEB_ID.fullmatch, inner)) and not any(map(VOXCELEB_ID.fullmatch, speakers))
    if len(parts) > 1 or alone or ids_inside:
        raise InputError(
            f"{root}: its speakers would be {_some(speakers)}, so it seems to be a folder too high; give "
            f"the one that holds a folder for each speaker, such as {root / (parts or speakers)[0]}, "
            "or a manifest"
        )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(HIDDEN))
    except OSError as error:
        raise InputError(f"{folder}: it cannot be listed ({error.strerror})") from error


def media_files(folder: Path) -> list[Path]:
    """The files with a suffix of audio or video. A warning names others that might be recordings."""
    files, unknown = [], []
    for path in _files(folder, frozenset()):
        if path.suffix.lower() in SUFFIXES:
            files.append(path)
        elif path.suffix.lower() not in COMPANIONS:
            unknown.append(path.relative_to(folder).as_posix())
    if unknown:
        log.warning(
            "%s: skipped files with an unknown suffix: %s. If any is audio, list it in a manifest",
            folder,
            _some(unknown),
        )
    return files


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Every visible file below `folder`. Links are followed, except back to a folder in `above`."""
    if (real := folder.resolve()) in above:
        return
    for path in _visible(folder):
        if path.is_dir():
            yield from _files(path, above | {real})
        else:
            yield path
