"""Recordings as checked, mono waveforms at a chosen rate."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Tensor

from spkrec.data.containers import UnreadableError
from spkrec.data.decoders import BLOCK, Header, check_length, read_blocks, read_header
from spkrec.data.recording import Probe, Recording
from spkrec.errors import InputError, refuse_all
from spkrec.files import digest, file_digest

MIN_SECONDS = 0.1
SILENT_RANGE = 1e-6
MAX_SAMPLE = 1e10  # above floats on a 32-bit integer scale; squares of larger ones overflow when summed


def probe(recording: Recording) -> Probe:
    """The length and content digest of a recording, without decoding it."""
    return probe_all([recording])[0]


def probe_all(recordings: Sequence[Recording]) -> list[Probe]:
    """Probe in threads, reading each file once. One error lists every recording that cannot be used."""
    by_source = defaultdict(list)
    for row, recording in enumerate(recordings):
        by_source[recording.source].append(row)
    groups = list(by_source.values())
    results: dict[int, Probe | str] = {}

    def work(share: list[list[int]]) -> None:
        for rows in share:
            results.update(zip(rows, _probe_source([recordings[row] for row in rows]), strict=True))

    threads = max(min(torch.get_num_threads(), len(groups)), 1)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [groups[i::threads] for i in range(threads)]))
    ordered = [results[row] for row in range(len(recordings))]
    refuse_all([result for result in ordered if isinstance(result, str)], "recordings")
    return [result for result in ordered if isinstance(result, Probe)]


def read_audio(recording: Recording, sample_rate: int) -> Tensor:
    """The recording's span as a mono float32 waveform (N,). Only the result is ever held whole."""
    with _naming(recording):
        source, header = recording.source, _header(recording)
        start, end = _span(recording, header)
        rate = header.sample_rate
        if rate < sample_rate:
            raise InputError(
                f"it is sampled at {rate} Hz, so it lacks part of the band that a {sample_rate} Hz model "
                f"uses; record at {sample_rate} Hz or more, or make the model with channel.sample_rate={rate}"
            )
        first, stop = round(start * rate), None if recording.end is None else round(end * rate)
        if isinstance(source, Path):
            blocks = read_blocks(source, header, first, stop)
        else:
            blocks = (block.detach().float().cpu().numpy() for block in source[first:stop].split(BLOCK))
        samples = bytearray()  # grows in place, where joining a list would need the memory twice
        for block in _resampled(_checked(blocks, rate), rate, sample_rate):
            samples += block.tobytes()
        return torch.frombuffer(samples, dtype=torch.float32)


@contextmanager
def _naming(recording: Recording) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause = error.cause if isinstance(error, UnreadableError) else error
        raise InputError(f"{recording.describe()}: {cause}") from error


def _header(recording: Recording) -> Header:
    source, rate = recording.source, recording.sample_rate
    if isinstance(source, Path):
        return read_header(source)
    if source.ndim != 1 or not source.is_floating_point():
        raise InputError(f"expected floats of shape (samples,), got {source.dtype} {tuple(source.shape)}")
    if rate is None or rate <= 0:
        raise InputError("a waveform needs its sample_rate")
    check_length(Path(recording.name), len(source) / rate)
    return Header(rate, len(source) / rate, False)


def _span(recording: Recording, header: Header) -> tuple[float, float]:
    start = recording.start or 0.0
    end = header.seconds if recording.end is None else recording.end
    if not header.seconds:
        raise InputError("it is empty: it holds no samples")
    if max(start, end) > header.seconds + recording.overrun:
        raise InputError(f"the segment runs past the end of the file, at {header.seconds:.3f} s")
    if not 0 <= start < end:
        raise InputError("a segment must start at 0 or later, and end after it starts")
    end = min(end, header.seconds)
    _check_enough(end - start)
    return start, end


def _check_enough(seconds: float) -> None:
    if seconds < MIN_SECONDS - 1e-9:
        raise InputError(f"it is too short: {max(seconds, 0):.3f} s, and at least {MIN_SECONDS} s are needed")


def _probe_source(recordings: list[Recording]) -> Iterator[Probe | str]:
    """A probe or a problem for each of the recordings, which share a source."""
    header, digests = None, {}

    def hashed(source: Path | Tensor) -> str:
        if source not in digests:
            digests[source] = _content_digest(source)
        return digests[source]

    for recording in recordings:
        try:
            with _naming(recording):
                header = header if header and isinstance(recording.source, Path) else _header(recording)
                start, end = _span(recording, header)
                if recording.video and not recording.video.is_file():
                    raise InputError(f"there is no video file {recording.video}")
                whole, video = hashed(recording.source), hashed(recording.video) if recording.video else ""
            span = (float(start), recording.end is None, float(end))
            heard = whole if recording.side is None else digest(whole, recording.side)
            yield Probe(digest(heard, header.sample_rate, span), end - start, whole, video)
        except InputError as error:
            yield str(error)


def _content_digest(source: Path | Tensor) -> str:
    if isinstance(source, Tensor):
        return hashlib.sha256(source.detach().float().cpu().contiguous().numpy().data).hexdigest()[:32]
    try:
        return file_digest(source)
    except OSError as error:
        raise InputError(f"{source} cannot be read ({error.strerror})") from error


def _checked(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Checked before resampling, which would smear a NaN and turn constant silence into two edges."""
    low, high, count = np.inf, -np.inf, 0
    for block in filter(len, blocks):
        least, most = float(block.min()), float(block.max())
        if not -MAX_SAMPLE < least <= most < MAX_SAMPLE:
            raise InputError("it holds NaN, infinite or absurdly large samples")
        low, high, count = min(low, least), max(high, most), count + len(block)
        yield block
    _check_enough(count / rate)
    if high - low < SILENT_RANGE:
        raise InputError("it is silent")


def _resampled(blocks: Iterable[np.ndarray], rate: int, target: int) -> Iterator[np.ndarray]:
    if rate == target:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, target, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
