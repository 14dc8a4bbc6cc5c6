"""Folders of real noises or impulse responses, known by their content."""

import functools
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor

from spkrec.component import Component
from spkrec.data.decoders import Header, read_blocks
from spkrec.data.headers import read_header
from spkrec.data.tree import media_files
from spkrec.errors import InputError, refuse_all
from spkrec.files import digest, file_digest

PIECE_SECONDS = 10  # files are decoded in pieces, so that a long one costs no more than a short one
KEPT_PIECES = 512  # decoded pieces that stay in memory
SILENT = 1e-6  # an excerpt with a smaller standard deviation is drawn again
DRAWS = 50  # attempts to find an excerpt with sound in it; some clips are mostly digital silence
LEAD_IN = 256  # zeros before an impulse response, for the ringing that resampling puts ahead of its peak


class Sound(NamedTuple):
    digest: str
    path: Path
    header: Header


class Sounds(Component):
    """The audio files in a folder and below it. No result depends on their names or location.

    Only the digest is a setting, so neither a cache key nor a model file holds a path.
    """

    digest: str

    def setup(self) -> None:
        self._files: list[Sound] = []

    @classmethod
    def of(cls, folder: "str | Sounds | None") -> "Sounds | None":
        """Read the folder if a setting gives its path. Sounds and None are returned as they are."""
        return cls.read(Path(folder)) if isinstance(folder, str) else folder

    @classmethod
    def read(cls, folder: Path) -> "Sounds":
        files = _index(folder.expanduser())
        sounds = cls(digest=digest([file.digest for file in files]))
        sounds._files = files
        return sounds

    def files(self) -> list[Sound]:
        """The files. A model file holds only their digest, so they are then sought in $SPKREC_SOUNDS."""
        if not self._files:
            folders = filter(None, os.environ.get("SPKREC_SOUNDS", "").split(os.pathsep))
            offered = (Sounds.read(Path(folder)) for folder in folders)
            found = next((sounds for sounds in offered if sounds.digest == self.digest), None)
            if found is None:
                raise InputError(
                    f"this set-up copies each take with a folder of noises or rooms (digest {self.digest}); "
                    "name that folder, unchanged, in the environment variable SPKREC_SOUNDS"
                )
            self._files = found.files()
        return self._files

    def noise(self, length: int, sample_rate: int, generator: torch.Generator) -> Tensor:
        """An excerpt (length,) of a random file, from a random place on. The file is looped if need be."""
        for _ in range(DRAWS):
            file = self.files()[_draw(len(self.files()), generator)]
            start = _draw(max(int(file.header.seconds * sample_rate), 1), generator)
            number, skipped = divmod(start, PIECE_SECONDS * sample_rate)
            # The last piece takes what is left, so that none is too short to decode.
            count = max(int(file.header.seconds // PIECE_SECONDS), 1)
            if number == count:
                number, skipped = number - 1, skipped + PIECE_SECONDS * sample_rate
            pieces, missing = [], skipped + length
            while missing > 0:
                pieces.append(_piece(file, number % count, count, sample_rate))
                number, missing = number + 1, missing - len(pieces[-1])
            excerpt = torch.cat(pieces)[skipped : skipped + length]
            if excerpt.std() > SILENT:
                return excerpt - excerpt.mean()
        raise InputError(f"the noises are silent, such as {file.path}")

    def response(self, sample_rate: int, generator: torch.Generator) -> Tensor:
        """A random file as an impulse response (N,)."""
        return _response(self.files()[_draw(len(self.files()), generator)], sample_rate)


Folder = str | Sounds | None  # a setting, whose path `Sounds.of` turns into Sounds


def no_folder() -> None:
    """The `default_factory` of a Folder setting.

    A plain `= None` would stay on the class, and hide the Sounds that torch keeps among the submodules.
    """


def _draw(count: int, generator: torch.Generator) -> int:
    return int(torch.randint(count, (), generator=generator))


def _index(folder: Path) -> list[Sound]:
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of noises or rooms")
    files, problems = [], []
    for path in media_files(folder):
        try:
            header, status = read_header(path), path.stat()
            version = status.st_ino, status.st_size, status.st_ctime_ns
            files.append(Sound(_digest(path, version), path, header))
        except InputError as error:
            problems.append(str(error))
    refuse_all(problems, "noises or rooms")
    if not files:
        raise InputError(f"{folder}: it holds no audio files")
    return sorted(files, key=lambda file: file.digest)


@functools.lru_cache(maxsize=1 << 17)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    """Cached by the file's version, since each job of a sweep builds its channel anew."""
    return file_digest(path)


def _samples(file: Sound, first: int, stop: int | None) -> np.ndarray:
    """Samples (N,) of the first channel. The mean of several microphones would act as a comb filter."""
    blocks = [block[:, 0] for block in read_blocks(file.path, file.header, first, stop, 0)]
    if not sum(map(len, blocks)) or not all(np.isfinite(block).all() for block in blocks):
        raise InputError(f"{file.path}: it is empty, or holds NaN or infinite samples")
    return np.concatenate(blocks)


@functools.lru_cache(maxsize=KEPT_PIECES)
def _piece(file: Sound, number: int, count: int, sample_rate: int) -> Tensor:
    """Piece `number` of the file's `count`, at `sample_rate`. The last piece runs to the end of the file."""
    size = PIECE_SECONDS * file.header.sample_rate
    samples = _samples(file, number * size, (number + 1) * size if number + 1 < count else None)
    resampled = soxr.resample(samples, file.header.sample_rate, sample_rate)
    return torch.from_numpy(resampled if len(resampled) else samples)


@functools.lru_cache(maxsize=KEPT_PIECES)
def _response(file: Sound, sample_rate: int) -> Tensor:
    """The file at `sample_rate`, scaled by its peak and with zeros on both sides."""
    rate = file.header.sample_rate
    if rate < sample_rate:
        raise InputError(
            f"{file.path}: a response sampled at {rate} Hz would cut the band of {sample_rate} Hz audio"
        )
    samples = _samples(file, 0, None)
    if not samples.any():
        raise InputError(f"{file.path}: it is silent")
    peak, margin = int(np.abs(samples).argmax()), LEAD_IN * math.ceil(rate / sample_rate)
    margin += -(margin + peak) % (rate // math.gcd(rate, sample_rate))  # so that the peak falls on a sample
    return torch.from_numpy(soxr.resample(np.pad(samples / samples[peak], margin), rate, sample_rate))
