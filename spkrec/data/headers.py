"""The rate, channels and true length of an audio file, and which decoder reads it."""

import functools
import mmap
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import soundfile

from spkrec.data.containers import UnreadableError, open_container, time_zero
from spkrec.data.decoders import CUT_OFF, Header, decoded_frames, open_soundfile
from spkrec.data.flac_length import understates_length
from spkrec.data.wav_length import UNKNOWN_SIZE, WAV_OPENINGS, end_of_samples

if TYPE_CHECKING:
    from av.container import InputContainer

MAX_HOURS = 4
# MP3 is left to FFmpeg: libsndfile's decoder writes to stderr and guesses the length of some files.
SOUNDFILE_OPENINGS = (*WAV_OPENINGS, b"riff", b"fLaC", b"OggS", b"FORM", b"NIST", b".snd")
# The line of libsndfile's log that gives a stated size and the size that it found.
OVERSTATED = re.compile(r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.M)
HEADER_BYTES = 128  # some programs count their header as data
OGG_HEADER_BYTES = 27
LOST_SECONDS = 0.15  # stated lengths include a codec's delay and padding
MISSING_SAMPLES = 8  # by which a SPHERE file may fall short of its stated count
UNKNOWN_FRAMES = 1 << 62  # libsndfile gives the largest integer for a length that it does not know
SPHERE_COUNT = re.compile(rb"\nsample_count -i (\d+)")
COMPANDED_SHORTEN = re.compile(rb"\nsample_coding -s\d+ \S*law\S*shorten")
# The tag in an MP3's first frame: its name, flags whose lowest bit says that a count follows, and the count.
XING_FRAMES = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](....)", re.S)


def read_header(path: Path) -> Header:
    """The header of an audio or video file, with its true length. A file that has lost its end is refused.

    Audio is decoded only where nothing else gives its length.
    """
    with _refusing_unreadable(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise UnreadableError(path, "it is not a file")
    return _header(str(path), status.st_size, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns))


@contextmanager
def _refusing_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UnreadableError(path, f"there is no such file in {path.parent}") from None
    except OSError as error:
        raise UnreadableError(path, f"it cannot be read ({error.strerror})") from error


@functools.lru_cache(maxsize=1 << 15)
def _header(name: str, size: int, version: tuple[int, ...]) -> Header:
    """Cached, since it may read the whole file, and is asked again for each segment and each decoding.

    It takes the file's `version` only so that a changed file misses the cache. It takes no Path,
    since the cache would keep that object alive, and with it the temporary copy of a user's open file.
    """
    path = Path(name)
    with _refusing_unreadable(path), path.open("rb") as file:
        opening = file.read(1024)
        wav_end = end_of_samples(path, file, size) if opening.startswith(WAV_OPENINGS) else None
    if not opening:
        raise UnreadableError(path, "it is empty")
    if opening.startswith(b"OggS") and _ends_inside_page(path):
        raise UnreadableError(path, CUT_OFF)
    if wav_end is not None:
        return _container_header(path, wav_end)
    if opening.startswith(b"NIST"):
        return _sphere_header(path, opening)
    if opening.startswith((b"OggS", b"fLaC")) and _starts_again(path, opening[:8]):
        return _decoded_header(path)  # libsndfile would stop after the first part
    if opening.startswith(b"fLaC") and understates_length(path):
        return _container_header(path)
    header = _soundfile_header(path) if opening.startswith(SOUNDFILE_OPENINGS) else None
    return header or _container_header(path)


def check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableError(path, f"it is longer than the limit of {MAX_HOURS} hours; split it")


def _sphere_header(path: Path, opening: bytes) -> Header:
    if COMPANDED_SHORTEN.search(opening):
        raise UnreadableError(
            path, "it is µ-law or A-law shorten, which FFmpeg cannot decode; convert it: sph2pipe -p -f wav"
        )
    header = _soundfile_header(path) or _decoded_header(path)
    count = SPHERE_COUNT.search(opening)
    if count and header.seconds * header.sample_rate + MISSING_SAMPLES < int(count[1]) < UNKNOWN_SIZE:
        raise UnreadableError(path, CUT_OFF)
    return header._replace(is_call=header.channels > 1)


def _soundfile_header(path: Path) -> Header | None:
    """The header by libsndfile, or None if it does not know the codec or the length."""
    try:
        file = open_soundfile(path)
    except soundfile.LibsndfileError:
        return None
    with file:
        # libsndfile reads what is left of a cut-off file, and admits it only in its log.
        for stated, found in OVERSTATED.findall(file.extra_info):
            if int(found) + HEADER_BYTES < int(stated) < UNKNOWN_SIZE:
                raise UnreadableError(path, CUT_OFF)
        if not 0 < file.frames < UNKNOWN_FRAMES or file.subtype.startswith("MPEG"):
            return None
        check_length(path, file.frames / file.samplerate)
        if file.format == "FLAC":  # a cut shows only on seeking to the last sample
            try:
                file.seek(file.frames - 1)
            except soundfile.LibsndfileError as error:
                raise UnreadableError(path, CUT_OFF) from error
        return Header(file.samplerate, file.frames / file.samplerate, file.channels)


def _ends_inside_page(path: Path) -> bool:
    """Whether an Ogg file stops part way through its last page.

    That is the only sign of a cut: Ogg states no length, and some recorders never mark the last page.
    """
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 16), 0))  # no page is longer
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES:
        return True
    segments = page[OGG_HEADER_BYTES - 1]  # the header ends with their count, and their sizes follow it
    sizes = page[OGG_HEADER_BYTES : OGG_HEADER_BYTES + segments]
    return len(page) < OGG_HEADER_BYTES + segments + sum(sizes)


def _starts_again(path: Path, opening: bytes) -> bool:
    """Whether the file is several, joined end to end."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(opening, 1) > 0


def _decoded_header(path: Path, wav_end: int | None = None) -> Header:
    """The header by decoding all the audio, for files whose timestamps are missing or start again."""
    with open_container(path, wav_end) as container:
        rate, channels = _audio_format(path, container)
        seconds = 0.0
        for frame in decoded_frames(path, container):
            seconds += frame.samples / frame.sample_rate
            check_length(path, seconds)
    seconds = round(seconds * rate) / rate
    return Header(rate, seconds, channels, in_container=True, seekable=False, wav_end=wav_end)


def _container_header(path: Path, wav_end: int | None = None) -> Header:
    """The header by FFmpeg. Stated lengths may be estimates or missing, so the packets are counted."""
    with open_container(path, wav_end) as container:
        rate, channels = _audio_format(path, container)
        audio, kind = container.streams.audio[0], container.format.name.partition(",")[0]
        stated = (container.duration or 0) / 1e6 if kind in ("mov", "matroska", "avi", "flac") else 0.0
        check_length(path, stated)
        zero, ends = time_zero(container), {audio.index: 0.0}
        for packet in container.demux():
            if packet.is_corrupt and kind == "mov":
                raise UnreadableError(path, CUT_OFF)
            if packet.pts is None or not (base := packet.time_base):
                continue
            tick, duration = base.numerator / base.denominator, packet.duration or 0
            if kind == "mp3" and packet.stream_index == audio.index and not ends[audio.index]:
                stated = _stated_mp3_frames(path, packet.pos or 0) * duration * tick
            ends[packet.stream_index] = max(
                (packet.pts + duration) * tick, ends.get(packet.stream_index, 0.0)
            )
        end = ends[audio.index]
    if max(ends.values()) < stated - LOST_SECONDS:
        raise UnreadableError(path, CUT_OFF)
    if not end:
        return _decoded_header(path, wav_end)
    check_length(path, end - zero)
    return Header(rate, max(end - zero, 0.0), channels, in_container=True, wav_end=wav_end)


def _audio_format(path: Path, container: "InputContainer") -> tuple[int, int]:
    """The sample rate and the number of channels."""
    if not container.streams.audio:
        raise UnreadableError(path, "it has no audio track")
    codec = container.streams.audio[0].codec_context
    if not codec or not codec.sample_rate:
        raise UnreadableError(path, "its audio track cannot be decoded")
    return codec.sample_rate, codec.channels


def _stated_mp3_frames(path: Path, first_frame: int) -> int:
    """The count of frames that the encoder wrote before the byte `first_frame`, or 0 if it wrote none.

    FFmpeg's duration will not do: it is an estimate for a file that has had more appended to it.
    """
    with path.open("rb") as file:
        start = file.seek(max(first_frame - 2048, 0))
        count = XING_FRAMES.search(file.read(first_frame - start))
    return int.from_bytes(count[1]) if count else 0
