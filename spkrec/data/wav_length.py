"""Where the samples of a WAV file end, when its header may not say so truly.

A recorder writes the size of the data chunk last. If it crashes or writes to a pipe, the header keeps
a placeholder, or the size at some earlier moment. Both decoders stop at a size that is too small, and
with a placeholder both would play the tags after the samples as sound.
"""

import mmap
import re
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from spkrec.data.containers import UnreadableError

WAV_OPENINGS = (b"RIFF", b"RIFX", b"RF64")
UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe state about 2 or 4 GB
STRAY_SECONDS = 0.1  # unexplained bytes after the samples are ignored if they would play no longer than this
SEARCHED_BYTES = 16 << 20  # tags are looked for this far back from the end of a file that states no size

CHUNK_HEADER_BYTES, ID3V1_BYTES, ID3V2_HEADER_BYTES, APE_HEADER_BYTES = 8, 128, 10, 32
ANY_CHUNK = re.compile(rb"(?!data|RIFF|RIFX|RF64)[ -~]{4}....", re.S)  # except those that hold audio
# Samples can look like a chunk with any name, so only these count where nothing says that a chunk starts.
KNOWN_CHUNK = re.compile(
    rb"LIST|id3 |ID3 |cue |smpl|inst|plst|acid|bext|cart|iXML|axml|_PMX|DISP|PEAK|levl|fact|"
    rb"JUNK|junk|PAD |FLLR"
)
ID3V2 = re.compile(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}", re.S)
METADATA_START = re.compile(KNOWN_CHUNK.pattern + rb"|ID3|TAG|APETAGEX")
PADDING = re.compile(rb"\0+|\xff+")

ByteOrder = Literal["little", "big"]


class _DataChunk(NamedTuple):
    start: int  # of the samples, in bytes
    stated_size: int
    bytes_per_second: int


def end_of_samples(path: Path, file: BinaryIO, file_size: int) -> int | None:
    """The byte at which the samples end, or None if a decoder that follows the header gets them right.

    A file is refused if a stated size is followed by bytes that could be either audio or rubbish.
    """
    file.seek(0)
    order: ByteOrder = "big" if file.read(4) == b"RIFX" else "little"
    chunk = _find_data_chunk(file, order)
    if chunk is None:
        return None
    stated_end = chunk.start + chunk.stated_size
    is_unstated = chunk.stated_size == 0 or (chunk.stated_size >= UNKNOWN_SIZE and stated_end > file_size)
    stray_bytes = STRAY_SECONDS * chunk.bytes_per_second
    if not is_unstated and file_size - stated_end <= stray_bytes:
        return None
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if is_unstated:
            end = _start_of_metadata(data, chunk.start, order)
            if chunk.stated_size and end == file_size:  # libsndfile stops at the end of the file
                return None
            if order == "big":  # FFmpeg, which would read it, takes its samples for little-endian
                raise UnreadableError(
                    path, "it is a big-endian WAV file that states no size; export it again"
                )
            return end
        unexplained = _skip_metadata(data, _after_padding_byte(data, stated_end, order), order)
        # A known chunk that runs past the end is a tag that was cut off, and no audio is lost with it.
        if file_size - unexplained <= stray_bytes or KNOWN_CHUNK.match(data, unexplained):
            return None
        if data[unexplained : unexplained + 4] in WAV_OPENINGS:
            raise UnreadableError(path, "it is several WAV files joined end to end; list them separately")
    raise UnreadableError(
        path,
        f"its header states {chunk.stated_size / chunk.bytes_per_second:.2f} s, but "
        f"{file_size - unexplained} more bytes follow that may be audio, as when a recorder crashes. "
        "Keep them with `ffmpeg -ignore_length 1 -i IN.wav OUT.wav`, or drop them with "
        "`ffmpeg -i IN.wav OUT.wav`",
    )


def _find_data_chunk(file: BinaryIO, order: ByteOrder) -> _DataChunk | None:
    """None if the chunks before the samples make no sense. The decoders then say what is wrong."""
    position = file.seek(12)  # past "RIFF", the size and "WAVE"
    bytes_per_second, rf64_size = 0, None
    while len(header := file.read(CHUNK_HEADER_BYTES)) == CHUNK_HEADER_BYTES and any(header):
        name, size = header[:4], int.from_bytes(header[4:], order)
        position += CHUNK_HEADER_BYTES
        if name == b"data":
            size = size if rf64_size is None else rf64_size
            return _DataChunk(position, size, bytes_per_second) if bytes_per_second else None
        if name == b"fmt ":
            bytes_per_second = int.from_bytes(file.read(12)[8:], order)
        elif name == b"ds64":  # RF64 keeps the size of the data here, in 64 bits
            rf64_size = int.from_bytes(file.read(16)[8:], order)
        position = file.seek(position + size + size % 2)
    return None


def _start_of_metadata(data: mmap.mmap, first_sample: int, order: ByteOrder) -> int:
    """The first byte from which the rest of the file is chunks and tags; the file's size if it has none."""
    for match in METADATA_START.finditer(data, max(first_sample, len(data) - SEARCHED_BYTES)):
        if _skip_metadata(data, match.start(), order) == len(data):
            return match.start()
    return len(data)


def _skip_metadata(data: mmap.mmap, position: int, order: ByteOrder) -> int:
    """The first byte from `position` on that belongs to no whole chunk, tag or padding."""
    while size := _metadata_size(data, position, order):
        if position + size > len(data):
            break
        position = _after_padding_byte(data, position + size, order)
    return position


def _after_padding_byte(data: mmap.mmap, position: int, order: ByteOrder) -> int:
    """Chunks should start on even bytes, but writers pad with any value, or not at all."""
    if position % 2 and position < len(data) and not METADATA_START.match(data, position):
        size = _metadata_size(data, position, order)
        if not 0 < size <= len(data) - position or KNOWN_CHUNK.match(data, position + 1):
            return position + 1
    return position


def _metadata_size(data: mmap.mmap, position: int, order: ByteOrder) -> int:
    """The size in bytes of the chunk, tag or padding that starts at `position`; 0 if none does."""
    head = data[position : position + 16]
    if padding := PADDING.match(data, position):
        return padding.end() - position
    if ID3V2.match(head):  # its size has seven bits in each byte
        return ID3V2_HEADER_BYTES + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
    if head.startswith(b"APETAGEX"):
        return APE_HEADER_BYTES + int.from_bytes(head[12:16], "little")
    if head.startswith(b"TAG"):
        return ID3V1_BYTES
    if ANY_CHUNK.match(head):
        return CHUNK_HEADER_BYTES + int.from_bytes(head[4:8], order)
    return 0
