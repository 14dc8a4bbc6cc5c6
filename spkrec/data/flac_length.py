"""Whether a FLAC file holds more samples than its header states, judged by its last frame."""

import mmap
from pathlib import Path

FIXED_SYNC, VARIABLE_SYNC = b"\xff\xf8", b"\xff\xf9"  # a frame's first bytes, by the stream's kind of blocks
MAX_FRAME_HEADER_BYTES = 16
BLOCK_SIZES = {1: 192, 2: 576, 3: 1152, 4: 2304, 5: 4608} | {code: 1 << code for code in range(8, 16)}
# For these codes, the value follows the frame's number in this many bytes.
BLOCK_SIZE_BYTES, SAMPLE_RATE_BYTES = {6: 1, 7: 2}, {12: 1, 13: 2, 14: 2}


def understates_length(path: Path) -> bool:
    """Only the header and the end of the file are read. libsndfile would stop at the stated count."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        max_block_size = int.from_bytes(data[10:12])
        stated_samples = int.from_bytes(data[21:26]) % (1 << 36)
        position = len(data)
        while (position := _last_sync(data, position)) > 0:
            end = _frame_end(data[position : position + MAX_FRAME_HEADER_BYTES], max_block_size)
            if end is not None:
                return end > stated_samples
    return False


def _last_sync(data: mmap.mmap, before: int) -> int:
    """The last place where a frame may start, or -1."""
    fixed = data.rfind(FIXED_SYNC, 0, before)
    return max(fixed, data.rfind(VARIABLE_SYNC, max(fixed, 0), before))


def _frame_end(header: bytes, max_block_size: int) -> int | None:
    """The count of samples up to the end of this frame. None if the bytes only look like a frame's start."""
    header = header.ljust(MAX_FRAME_HEADER_BYTES, b"\0")
    size_code, rate_code = divmod(header[2], 16)
    number, after_number = _coded_number(header, 4)
    after_size = after_number + BLOCK_SIZE_BYTES.get(size_code, 0)
    block_size = BLOCK_SIZES.get(size_code) or int.from_bytes(header[after_number:after_size]) + 1
    crc_place = after_size + SAMPLE_RATE_BYTES.get(rate_code, 0)
    if size_code == 0 or block_size > max_block_size or _crc8(header[:crc_place]) != header[crc_place]:
        return None
    first_sample = number * max_block_size if header.startswith(FIXED_SYNC) else number
    return first_sample + block_size


def _coded_number(header: bytes, start: int) -> tuple[int, int]:
    """A number coded as UTF-8 codes a character, in up to seven bytes, and the place after it."""
    leading_ones = 8 - (header[start] ^ 0xFF).bit_length()
    stop = start + min(max(leading_ones, 1), 7)
    number = header[start] & (0x7F >> leading_ones)
    for byte in header[start + 1 : stop]:
        number = (number << 6) | (byte & 0x3F)
    return number, stop


def _crc8(data: bytes) -> int:
    """With the polynomial x^8 + x^2 + x + 1."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1) ^ 0x107 if crc & 0x80 else crc << 1
    return crc
