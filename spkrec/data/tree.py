"""Corpora with one folder per speaker. Deeper folders, such as LibriSpeech's chapters, are sessions."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from spkrec.data.recording import Recording, clean_name
from spkrec.errors import InputError

AUDIO = "aac aif aifc aiff amr au caf flac m4a mka mp3 nist oga ogg opus rf64 snd sph w64 wav wave wma wv"
VIDEO = "3gp avi flv m4v mkv mov mp4 mpeg mpg mts ogv webm wmv"
SUFFIXES = frozenset(f".{suffix}" for suffix in f"{AUDIO} {VIDEO}".split())
HIDDEN = (".", "__MACOSX", "@eaDir")

log = logging.getLogger(__name__)


def read_tree(root: Path) -> list[Recording]:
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


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(HIDDEN))
    except OSError as error:
        raise InputError(f"{folder}: it cannot be listed ({error.strerror})") from error


def media_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, except back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    for path in _visible(folder):
        if path.is_dir():
            yield from media_files(path, above | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path
