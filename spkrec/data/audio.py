"""Recordings as checked, mono waveforms at a chosen rate."""

import functools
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
from spkrec.data.decoders import BLOCK, Header, check_rate, read_blocks
from spkrec.data.headers import check_length, read_header
from spkrec.data.mixing import Mixer
from spkrec.data.recording import Probe, Recording
from spkrec.errors import InputError, refuse_all
from spkrec.files import digest, file_digest

MIN_SECONDS = 0.1
SILENT_RANGE = 1e-6  # a recording whose samples span less than this is silent
# Floats on the scale of 32-bit integers stay below this. Sums of the squares of much larger ones overflow.
MAX_SAMPLE = 1e10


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

    # Probing holds the GIL for about half of its time, so a thread for each core would mostly wait.
    threads = max(min(torch.get_num_threads() // 2, len(groups)), 1)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [groups[i::threads] for i in range(threads)]))
    ordered = [results[row] for row in range(len(recordings))]
    refuse_all([result for result in ordered if isinstance(result, str)], "recordings")
    return [result for result in ordered if isinstance(result, Probe)]


def read_audio(recording: Recording, sample_rate: int) -> Tensor:
    """The recording's span as a mono float32 waveform (N,). It is decoded and resampled block by block."""
    with _naming(recording):
        source, header = recording.source, _header(recording)
        start, end = _span(recording, header)
        side, rate = _side(recording, header), header.sample_rate
        check_rate(rate, sample_rate)
        first = round(start * rate)
        stop = None if recording.end is None else round(end * rate)
        if isinstance(source, Tensor):
            parts = (part.detach().float().cpu().numpy() for part in source[first:stop].split(BLOCK))
            return _waveform(parts, rate, sample_rate)
        blocks = functools.partial(read_blocks, source, header, first, stop, sample_rate)
        if side is not None or header.channels == 1:
            return _waveform((block[:, side or 0] for block in blocks()), rate, sample_rate)
        # Only after one pass is it known whether a channel is inverted. If so, the file is mixed again.
        mixer = Mixer(header.channels)
        try:
            waveform = _waveform(mixer.mix(blocks()), rate, sample_rate)
            if not mixer.invert_opposed():
                return waveform
        except _SilentError:
            if not mixer.invert_opposed():
                raise
        return _waveform(mixer.mix(blocks()), rate, sample_rate)


class _SilentError(InputError):
    """Silence has its own error, so that `read_audio` can try again when two channels cancel."""


def _waveform(blocks: Iterable[np.ndarray], rate: int, target: int) -> Tensor:
    samples = bytearray()  # grows in place, where joining a list would need the memory twice
    for block in _resampled(_checked(blocks, rate), rate, target):
        samples += np.ascontiguousarray(block).data
    return torch.frombuffer(samples, dtype=torch.float32)


@contextmanager
def _naming(recording: Recording) -> Iterator[None]:
    """Start the message of any InputError with the recording's name and manifest row."""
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
    return Header(rate, len(source) / rate)


def _span(recording: Recording, header: Header) -> tuple[float, float]:
    """The recording's start and end in seconds, checked against the file's length."""
    start = recording.start or 0.0
    end = header.seconds if recording.end is None else recording.end
    if not header.seconds:
        raise InputError("it is empty: it holds no samples")
    if max(start, end) > header.seconds + recording.overrun:
        problem = f"the segment runs past the end of the file, at {header.seconds:.3f} s"
        if MIN_SECONDS <= end / header.sample_rate <= header.seconds:
            problem += "; if the times count samples, name their columns start_sample and end_sample"
        raise InputError(problem)
    if not 0 <= start < end:
        raise InputError("a segment must start at 0 or later, and end after it starts")
    end = min(end, header.seconds)
    _check_enough(end - start)
    return start, end


def _side(recording: Recording, header: Header) -> int | None:
    """The channel to read, or None to mix them all. A mono file gives None, so its digest has no side."""
    if recording.side is None and header.is_call:
        raise InputError(
            f"it is a SPHERE file with {header.channels} channels, as of a call with a person on each; "
            "say which to hear, A or B, in a manifest's `channel` column"
        )
    if recording.side is not None and not 0 <= recording.side < header.channels:
        raise InputError(
            f"it has no channel {recording.side}: it has {header.channels}, and they count from 0"
        )
    return recording.side if header.channels > 1 else None


def _check_enough(seconds: float) -> None:
    if seconds < MIN_SECONDS - 1e-9:
        raise InputError(f"it is too short: {max(seconds, 0):.3f} s, and at least {MIN_SECONDS} s are needed")


def _probe_source(recordings: list[Recording]) -> Iterator[Probe | str]:
    """For each of the recordings, which share a source, its probe or the reason why it cannot be used."""
    header, digests = None, {}

    def hashed(source: Path | Tensor) -> str:
        if source not in digests:
            digests[source] = _content_digest(source)
        return digests[source]

    for recording in recordings:
        try:
            with _naming(recording):
                if header is None or isinstance(recording.source, Tensor):  # a tensor's rate is its row's
                    header = _header(recording)
                start, end = _span(recording, header)
                side = _side(recording, header)
                if recording.video and not recording.video.is_file():
                    raise InputError(f"there is no video file {recording.video}")
                whole = hashed(recording.source)
                video = hashed(recording.video) if recording.video else ""
            span = (float(start), recording.end is None, float(end))
            heard = whole if side is None else digest(whole, side)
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
    """Pass the blocks on, and refuse audio that is not finite, too short or silent.

    This comes before resampling, which would spread a NaN and give a constant signal a step at each end.
    """
    low, high, count = np.inf, -np.inf, 0
    for block in filter(len, blocks):
        least, most = float(block.min()), float(block.max())
        if not -MAX_SAMPLE < least <= most < MAX_SAMPLE:
            raise InputError("it holds NaN, infinite or absurdly large samples")
        low, high, count = min(low, least), max(high, most), count + len(block)
        yield block
    _check_enough(count / rate)
    if high - low < SILENT_RANGE:
        raise _SilentError("it is silent")


def _resampled(blocks: Iterable[np.ndarray], rate: int, target: int) -> Iterator[np.ndarray]:
    if rate == target:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, target, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
