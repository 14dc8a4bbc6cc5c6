"""Reading the corpora, and deriving recordings from their rows."""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import soxr
import torch

from spkrec.data.audio import probe_all, read_audio
from spkrec.data.corpus import read_recordings
from spkrec.data.recording import Recording
from spkrec.functional.acoustics import band_limit

RATE = 16000

Rows = list[Recording]


def folder(variable: str) -> Path:
    if variable not in os.environ:
        raise SystemExit(f"{variable} is not set; docs/backgrounds.md says what it must hold")
    return Path(os.environ[variable])


def small(manifest: str) -> Rows:
    return read_recordings(folder("SPKREC_CORPORA") / manifest)


def large(manifest: str) -> Rows:
    return read_recordings(folder("SPKREC_LARGE") / manifest)


def split(rows: Rows, name: str) -> Rows:
    return [row for row in rows if row.split == name]


def grouped(rows: Iterable[Recording], key: Callable[[Recording], Hashable]) -> list[Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def by_speaker(rows: Rows) -> list[Rows]:
    return grouped(rows, lambda row: row.speaker)


def first_takes(rows: Rows, count: int | None) -> Rows:
    """The first so many of each entry, or all."""
    return [row for takes in grouped(rows, lambda row: row.entry) for row in takes[:count]]


def shuffled(items: Sequence, seed: int = 0) -> list:
    return random.Random(seed).sample(items, len(items))


def shortened(rows: Rows, seconds: float) -> Rows:
    probes = probe_all(rows)
    return [
        replace(row, end=seconds) if probe.seconds > seconds else row
        for row, probe in zip(rows, probes, strict=True)
    ]


def with_waveform(row: Recording, waveform: torch.Tensor) -> Recording:
    return replace(row, source=waveform, sample_rate=RATE, start=None, end=None)


def joined(rows: Rows) -> Recording:
    """End to end, as free speech of the first row's speaker."""
    return replace(with_waveform(rows[0], torch.cat([read_audio(row, RATE) for row in rows])), phrase=None)


def narrowed(row: Recording, telephone: bool = False) -> Recording:
    """As if it had been through 8 kHz, or a telephone's band too, and saved at 16 kHz in 16 bits."""
    waveform = read_audio(row, 8000)
    if telephone:
        waveform = band_limit(waveform, 300.0, 3400.0, 8000)
    restored = torch.from_numpy(soxr.resample(waveform.numpy(), 8000, RATE))
    return with_waveform(row, (restored * 32768).round() / 32768)
