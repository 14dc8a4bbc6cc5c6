"""What callers give a Recognizer, as recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from torch import Tensor

from spkrec.data.recording import Entry, Recording, clean_name
from spkrec.errors import InputError

FilePath = str | PathLike[str]
Audio = FilePath | Tensor  # a tensor is (samples,) or (channels, samples)
TakesByName = Mapping[str | Entry, Audio | Sequence[Audio]]  # by speaker, or by (speaker, phrase)

MAX_CHANNELS = 8  # more suggests (samples, channels), or a batch


def as_path(path: FilePath) -> Path:
    return Path(path).expanduser()


def as_entry(speaker: str, phrase: str | None) -> Entry:
    return clean_name(speaker), clean_name(phrase or "") or None


def describe(entry: Entry) -> str:
    return repr(entry[0]) if entry[1] is None else f"{entry[0]!r} saying {entry[1]!r}"


def as_recordings(audio: Audio | Sequence[Audio], sample_rate: int | None) -> list[Recording]:
    """One recording or several. Tensors are named by their place, so that an error can point at one."""
    items = audio if isinstance(audio, Sequence) and not isinstance(audio, str) else [audio]
    return [_recording(item, f"tensor {place}", sample_rate) for place, item in enumerate(items)]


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


def _recording(audio: Audio, tensor_name: str, sample_rate: int | None) -> Recording:
    if isinstance(audio, str | PathLike):
        return Recording(as_path(audio), str(audio))
    if not isinstance(audio, Tensor):
        raise InputError(f"a recording is a path or a torch tensor, not {type(audio).__name__}")
    if audio.ndim not in (1, 2) or (audio.ndim == 2 and len(audio) > MAX_CHANNELS):
        raise InputError(
            f"{tensor_name} has the shape {tuple(audio.shape)}; give (samples,) or (channels, samples)"
        )
    waveform = audio.detach().cpu().float()
    return Recording(waveform.mean(0) if audio.ndim == 2 else waveform, tensor_name, sample_rate=sample_rate)
