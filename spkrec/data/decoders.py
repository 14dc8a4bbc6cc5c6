"""Audio files as blocks of samples: libsndfile for the formats it knows, FFmpeg for the others."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import soundfile

from spkrec.data.containers import UnreadableError, open_container, time_zero
from spkrec.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

BLOCK = 1 << 18  # samples read at a time
CUT_OFF = "it is cut off or damaged; copy or export it again"
# These formats have no index of packets, so tags and stray bytes between frames reach the decoder.
BARE_STREAMS = ("mp3", "aac", "ac3", "flac", "wav")
MAX_BAD_PACKETS, MAX_BAD_SHARE = 8, 0.05  # a file is refused if its bad packets exceed both


class Header(NamedTuple):
    """What an audio file holds, and how to read it."""

    sample_rate: int
    seconds: float
    channels: int = 1
    in_container: bool = False  # FFmpeg reads it, not libsndfile
    seekable: bool = True
    is_call: bool = False  # its format keeps a different person on each channel
    wav_end: int | None = None  # the byte at which the samples end, in a WAV file that does not state it


def read_blocks(
    path: Path, header: Header, first: int, stop: int | None, lowest_rate: int
) -> Iterator[np.ndarray]:
    """Samples `first` to `stop` (or the end) as float32 blocks (samples, channels) at the header's rate.

    A joined file is refused if one of its parts is sampled below `lowest_rate`.
    """
    if header.in_container:
        return _container_blocks(path, header, first, stop, lowest_rate)
    return _soundfile_blocks(path, first, stop)


def check_rate(rate: int, needed: int) -> None:
    if rate < needed:
        raise InputError(
            f"it is sampled at {rate} Hz, so it lacks part of the band that a {needed} Hz model "
            f"uses; record at {needed} Hz or more, or make the model with channel.sample_rate={rate}"
        )


def open_soundfile(path: Path) -> soundfile.SoundFile:
    # By descriptor, so that the content decides the format and a name in any encoding opens.
    return soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))


def decoded_frames(path: Path, container: "InputContainer") -> Iterator["AudioFrame"]:
    """The frames of the first audio track. A spoilt packet becomes silence, so later times stay right."""
    import av

    bad, packets, last = 0, 0, None
    for packet in container.demux(container.streams.audio[0]):
        packets += 1
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if container.format.name not in BARE_STREAMS:
                raise
            bad += 1
            frames = [] if last is None else [_silence_like(last)]
        for frame in frames:
            last = frame
            yield frame
    if bad > max(MAX_BAD_PACKETS, MAX_BAD_SHARE * packets):
        raise UnreadableError(path, CUT_OFF)


def _silence_like(frame: "AudioFrame") -> "AudioFrame":
    silence = type(frame).from_ndarray(
        np.zeros_like(frame.to_ndarray()), frame.format.name, frame.layout.name
    )
    silence.sample_rate = frame.sample_rate
    return silence


def _soundfile_blocks(path: Path, first: int, stop: int | None) -> Iterator[np.ndarray]:
    try:
        with open_soundfile(path) as file:
            stop = file.frames if stop is None else min(stop, file.frames)
            position = file.seek(first) if first and file.seekable() else 0
            while position < stop:
                block = file.read(min(BLOCK, stop - position), "float32", always_2d=True)
                if not len(block):
                    raise UnreadableError(path, CUT_OFF)
                yield block[max(first - position, 0) :]
                position += len(block)
    except soundfile.LibsndfileError as error:
        raise UnreadableError(path, CUT_OFF) from error


def _container_blocks(
    path: Path, header: Header, first: int, stop: int | None, lowest_rate: int
) -> Iterator[np.ndarray]:
    import av

    with open_container(path, header.wav_end) as container:
        audio, rate, zero = container.streams.audio[0], header.sample_rate, time_zero(container)
        layout = audio.codec_context.layout
        seeking = header.seekable and first > 2 * rate
        if seeking:  # to a second early, since a codec's first frames after a seek are not exact
            container.seek(int((zero + first / rate - 1) / (audio.time_base or 1)), stream=audio)
        frames = decoded_frames(path, container)
        if (head := next(frames, None)) is None:
            return
        position = round(((head.time or 0.0) - zero) * rate) if seeking else 0
        # The parts of a joined file may differ in rate and channels.
        for (part_rate, *_), part in itertools.groupby(itertools.chain([head], frames), _form):
            check_rate(part_rate, lowest_rate)
            converter = av.AudioResampler("flt", layout, rate, frame_size=1 << 14)
            for frame in itertools.chain(part, [None]):  # None flushes the converter
                for converted in converter.resample(frame):
                    block = converted.to_ndarray().reshape(converted.samples, -1)
                    yield block[max(first - position, 0) : None if stop is None else stop - position]
                    position += len(block)
                    if stop is not None and position >= stop:
                        return


def _form(frame: "AudioFrame") -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name
