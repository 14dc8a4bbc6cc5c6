"""Audio files as blocks of samples: libsndfile for the formats it knows, FFmpeg for the others."""

import functools
import itertools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from spkrec.data.containers import UnreadableError, open_container, time_zero

MAX_HOURS = 4
BLOCK = 1 << 18
CUT_OFF = "it is cut off or damaged; copy or export it again"
# MP3 is left to FFmpeg: libsndfile's decoder writes to stderr and guesses the length of some files.
SOUNDFILE_OPENINGS = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b"FORM", b"NIST", b".snd")
UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe state about 2 or 4 GB
OVERSTATED = re.compile(r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.M)


class Header(NamedTuple):
    sample_rate: int
    seconds: float
    in_container: bool


def read_header(path: Path) -> Header:
    """The rate and length of a file's audio. Nothing is decoded, but a file that is cut off is refused."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise UnreadableError(path, "it is not a file")
        with path.open("rb") as file:
            opening = file.read(1024)
    except FileNotFoundError:
        raise UnreadableError(path, f"there is no such file in {path.parent}") from None
    except OSError as error:
        raise UnreadableError(path, f"it cannot be read ({error.strerror})") from error
    if not opening:
        raise UnreadableError(path, "it is empty")
    if opening.startswith(b"OggS") and _ends_inside_page(path):
        raise UnreadableError(path, CUT_OFF)
    header = _soundfile_header(path, opening) if opening.startswith(SOUNDFILE_OPENINGS) else None
    return header or _container_header(path, (status.st_size, status.st_ctime_ns, status.st_mtime_ns))


def read_blocks(path: Path, header: Header, first: int, stop: int | None) -> Iterator[np.ndarray]:
    """Samples `first` to `stop` (or the end) as mono float32 blocks, the mean of the channels."""
    return (_container_blocks if header.in_container else _soundfile_blocks)(path, first, stop)


def check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableError(path, f"it is longer than the limit of {MAX_HOURS} hours; split it")


def _open_soundfile(path: Path) -> soundfile.SoundFile:
    # By descriptor, so that neither the name's encoding nor its suffix has a say.
    return soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))


def _soundfile_header(path: Path, opening: bytes) -> Header | None:
    """None where libsndfile does not know the codec or the length."""
    try:
        file = _open_soundfile(path)
    except soundfile.LibsndfileError:
        return None
    with file:
        # libsndfile reads what is left of a cut-off file, and admits it only in its log.
        sizes = [(int(stated), int(found)) for stated, found in OVERSTATED.findall(file.extra_info)]
        if count := re.search(rb"\nsample_count -i (\d+)", opening):
            sizes.append((int(count[1]), file.frames))
        if any(found + 8 < stated < UNKNOWN_SIZE for stated, found in sizes):
            raise UnreadableError(path, CUT_OFF)
        if not 0 < file.frames < 1 << 62:
            return None
        check_length(path, file.frames / file.samplerate)
        if file.format == "FLAC":
            try:
                file.seek(file.frames - 1)
            except soundfile.LibsndfileError as error:
                raise UnreadableError(path, CUT_OFF) from error
        return Header(file.samplerate, file.frames / file.samplerate, False)


def _ends_inside_page(path: Path) -> bool:
    """Ogg states no length, and some recorders never mark the last page; but that page must be whole."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 16), 0))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


@functools.lru_cache(maxsize=4096)  # or each segment of a long file would scan all of it
def _container_header(path: Path, version: tuple[int, ...]) -> Header:
    """Stated lengths may be estimates or missing, so the packets are counted."""
    with open_container(path) as container:
        if not container.streams.audio:
            raise UnreadableError(path, "it has no audio track")
        audio = container.streams.audio[0]
        if not audio.codec_context or not audio.codec_context.sample_rate:
            raise UnreadableError(path, "its audio track cannot be decoded")
        kind = container.format.name.partition(",")[0]
        exact = kind in ("mov", "matroska", "avi", "flac") or (kind == "mp3" and bool(audio.start_time))
        stated = (container.duration or 0) / 1e6 if exact else 0.0
        check_length(path, stated)
        zero, ends = time_zero(container), {audio.index: 0.0}
        for packet in container.demux():
            if packet.is_corrupt and kind == "mov":
                raise UnreadableError(path, CUT_OFF)
            if packet.pts is not None and (base := packet.time_base):
                end = (packet.pts + (packet.duration or 0)) * base.numerator / base.denominator
                ends[packet.stream_index] = max(end, ends.get(packet.stream_index, 0.0))
        if max(ends.values()) < stated - 0.15:
            raise UnreadableError(path, CUT_OFF)
        check_length(path, ends[audio.index] - zero)
        return Header(audio.codec_context.sample_rate, max(ends[audio.index] - zero, 0.0), True)


def _soundfile_blocks(path: Path, first: int, stop: int | None) -> Iterator[np.ndarray]:
    try:
        with _open_soundfile(path) as file:
            stop = file.frames if stop is None else min(stop, file.frames)
            position = file.seek(first) if first and file.seekable() else 0
            weights = np.full(file.channels, 1 / file.channels, np.float32)
            while position < stop:
                block = file.read(min(BLOCK, stop - position), "float32")
                if not len(block):
                    raise UnreadableError(path, CUT_OFF)
                mono = block if block.ndim == 1 else np.einsum("nc,c->n", block, weights)
                yield mono[max(first - position, 0) :]
                position += len(block)
    except soundfile.LibsndfileError as error:
        raise UnreadableError(path, CUT_OFF) from error


def _container_blocks(path: Path, first: int, stop: int | None) -> Iterator[np.ndarray]:
    import av

    with open_container(path) as container:
        audio = container.streams.audio[0]
        rate, zero = audio.codec_context.sample_rate, time_zero(container)
        if seeking := first > 2 * rate:  # land a second early, since codecs need a run-up
            container.seek(int((zero + first / rate - 1) / (audio.time_base or 1)), stream=audio)
        frames = container.decode(audio)
        if (head := next(frames, None)) is None:
            return
        position = round(((head.time or 0.0) - zero) * rate) if seeking else 0
        # Packed samples in frames of a useful size; the rate is unchanged.
        converter = av.AudioResampler(format="flt", frame_size=1 << 14)
        for frame in itertools.chain([head], frames, [None]):
            if frame and (frame.sample_rate, frame.layout.name) != (rate, head.layout.name):
                raise UnreadableError(path, "its sample rate or channels change part way; convert it to WAV")
            for block in converter.resample(frame):
                mono = block.to_ndarray().reshape(block.samples, -1).mean(1)
                yield mono[max(first - position, 0) : None if stop is None else stop - position]
                position += len(mono)
                if stop is not None and position >= stop:
                    return
