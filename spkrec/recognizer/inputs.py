"""What callers give a Recognizer, as recordings."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from spkrec.data.mixing import mono
from spkrec.data.recording import Entry, Recording, clean_name
from spkrec.errors import InputError

FilePath = str | PathLike[str]
Audio = FilePath | IO[bytes] | Tensor | np.ndarray  # a waveform is (samples,) or (channels, samples)
TakesByName = Mapping[str | Entry, Audio | Iterable[Audio]]  # by speaker, or by (speaker, phrase)

MAX_CHANNELS = 8  # more suggests (samples, channels), or a batch


def as_path(path: FilePath) -> Path:
    return Path(path).expanduser()


def as_entry(speaker: str, phrase: str | None) -> Entry:
    return clean_name(speaker), clean_name(phrase or "") or None


def describe(entry: Entry) -> str:
    return repr(entry[0]) if entry[1] is None else f"{entry[0]!r} saying {entry[1]!r}"


def as_recordings(audio: Audio | Iterable[Audio], sample_rate: int | None) -> list[Recording]:
    """One recording or several. Those with no name get their place, so that an error can point at one."""
    single = isinstance(audio, str | bytes | Tensor | np.ndarray | Mapping) or hasattr(audio, "read")
    items: Iterable[Any] = audio if isinstance(audio, Iterable) and not single else [audio]
    return [_recording(item, place, sample_rate) for place, item in enumerate(items)]


def labelled_recordings(takes: TakesByName, sample_rate: int | None) -> list[Recording]:
    rows = []
    for key, audio in takes.items():
        speaker, phrase = key if isinstance(key, tuple) else (key, None)
        if not isinstance(speaker, str) or not clean_name(speaker):
            raise InputError(f"a speaker's name must be text, and not blank; got {speaker!r}")
        entry, own = as_entry(speaker, phrase), as_recordings(audio, sample_rate)
        if not own:
            raise InputError(f"there are no recordings of {describe(entry)}")
        rows += [replace(row, speaker=entry[0], phrase=entry[1], origin=describe(entry)) for row in own]
    return rows


def _recording(audio: Any, place: int, sample_rate: int | None) -> Recording:
    if isinstance(audio, str | PathLike):
        return Recording(as_path(audio), str(audio))
    if hasattr(audio, "read"):
        name = audio.name if isinstance(getattr(audio, "name", None), str) else f"file {place}"
        return Recording(_copied(audio, name), name)
    if isinstance(audio, Tensor):
        name, samples = f"tensor {place}", audio.detach().cpu().float().numpy()
    elif isinstance(audio, np.ndarray) and audio.dtype.kind in "fiu":
        name, samples = f"array {place}", np.array(audio, np.float32)
    else:
        kind = f"an array of {audio.dtype}" if isinstance(audio, np.ndarray) else type(audio).__name__
        raise InputError(f"a recording is a path, an open file, or a tensor or array of samples, not {kind}")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and len(samples) > MAX_CHANNELS):
        raise InputError(f"{name} has the shape {samples.shape}; give (samples,) or (channels, samples)")
    waveform = torch.from_numpy(mono(samples.T) if samples.ndim == 2 else samples)
    return Recording(waveform, name, sample_rate=sample_rate)


class _TemporaryPath(type(Path())):  # type: ignore[misc]  # Path itself has subclasses only from Python 3.12
    """Unlike a Path, it can have a finalizer."""


def _copied(file: IO[bytes], name: str) -> Path:
    """A private copy, which lasts as long as its path does, so that it is read as any other file is."""
    try:
        binary = isinstance(file.read(0), bytes)
    except ValueError:  # it is closed, or open only for writing
        binary = False
    if not binary:
        raise InputError(f'{name}: give a file that is open in binary mode, "rb"')
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    with tempfile.NamedTemporaryFile(prefix="spkrec-", delete=False) as copy:
        path = _TemporaryPath(copy.name)
        weakref.finalize(path, os.unlink, copy.name)
        shutil.copyfileobj(file, copy)
    return path
