"""Recordings -> features: parallel decoding, channels, front ends and the cache."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spkrec.batch import Stream
from spkrec.data import cache
from spkrec.data.audio import read_audio
from spkrec.data.recording import Probe, Recording
from spkrec.data.takes import Shard, Streams, Take, Takes
from spkrec.errors import InputError, refuse_all
from spkrec.features import FrontEnd
from spkrec.files import digest

SHARD_SECONDS = 600  # of padded audio
RESIDENT_BYTES = 64 << 20  # of each split stay in memory; the rest is read from the cache on every pass

Progress = Callable[[list[list[int]]], Iterator[list[int]]]


@dataclass
class Extractor:
    front_ends: Mapping[str, Any]  # a FrontEnd hears the audio; any other component sees the video
    device: torch.device
    cache_dir: Path | None = None
    progress: Progress = iter
    inspect: Callable[[Recording, Tensor, int], None] | None = None  # sees each waveform as it is decoded

    def __call__(self, recordings: Sequence[Recording], probes: Sequence[Probe], copies: int = 0) -> Takes:
        """The last `copies` rows are copies through other channels. Every bad file is reported at once."""
        channels = {id(r.channel): r.channel for r in recordings if r.channel is not None}
        # What cannot change a take is left out, so that seeds and matched enrolments share features.
        specs = {key: replace(channel, noisy_enrolment=False).spec() for key, channel in channels.items()}
        noisy = {key for key, spec in specs.items() if spec["snr_db"] is not None}
        sounds = [
            digest(p.digest, specs.get(id(r.channel)), r.seed if id(r.channel) in noisy else 0)
            for r, p in zip(recordings, probes, strict=True)
        ]
        sights = [
            digest(p.digest, p.video, r.edit and r.edit.key())
            for r, p in zip(recordings, probes, strict=True)
        ]
        fingerprints = {name: self.cache_dir and end.fingerprint() for name, end in self.front_ends.items()}
        order = sorted(range(len(probes)), key=lambda row: (probes[row].seconds, sounds[row], sights[row]))
        shards, problems, resident = [], [], 0
        for rows in self.progress(list(_group(order, probes))):
            keys = {
                name: digest(
                    fingerprints[name],
                    self.device.type,
                    [(sounds if isinstance(end, FrontEnd) else sights)[row] for row in rows],
                )
                for name, end in self.front_ends.items()
            }
            try:
                streams = self._streams(
                    [recordings[row] for row in rows], [sounds[row] for row in rows], keys
                )
            except ExceptionGroup as group:
                problems += [str(error) for error in group.exceptions]
                continue
            resident += sum(stream.values.nbytes for stream in streams.values())
            content: Any = streams
            if self.cache_dir and resident > RESIDENT_BYTES:
                paths = {name: cache.stream_path(self.cache_dir, key) for name, key in keys.items()}
                content = functools.partial(cache.read_streams, paths)
            shards.append(Shard(rows, content, digest(keys) if self.cache_dir else None))
        refuse_all(problems, "recordings")
        variants = [r.edit.kind if r.edit else "" for r in recordings[: len(recordings) - copies]]
        described = zip(recordings, probes, variants + ["copy"] * copies, strict=True)
        return Takes([Take(*r.entry, r.identity, p.digest, variant) for r, p, variant in described], shards)

    def _streams(self, recordings: list[Recording], sounds: list[str], keys: dict[str, str]) -> Streams:
        @functools.cache
        def waveforms(rate: int) -> list[Tensor]:
            return _in_parallel(lambda r, sound: self._hear(r, sound, rate), recordings, sounds)

        streams = {}
        for name, end in self.front_ends.items():
            path = cache.stream_path(self.cache_dir, keys[name]) if self.cache_dir else None
            stream = cache.read_stream(path) if path else None
            if stream is None:
                if isinstance(end, FrontEnd):
                    stream = self._analyze(end, waveforms(end.sample_rate))
                else:
                    stream = Stream.concatenate(_in_parallel(functools.partial(self._watch, end), recordings))
                if path:
                    cache.write_stream(path, stream)
            streams[name] = stream
        return streams

    def _hear(self, recording: Recording, sound: str, rate: int) -> Tensor:
        waveform = read_audio(recording, rate)
        if self.inspect:
            self.inspect(recording, waveform, rate)
        if recording.channel is None:
            return waveform
        return recording.channel(waveform, rate, int(sound[:15], 16))  # noise follows content, not row order

    @torch.no_grad()
    def _analyze(self, front_end: FrontEnd, waveforms: list[Tensor]) -> Stream:
        padded = pad_sequence(waveforms, batch_first=True) if len(waveforms) > 1 else waveforms[0][None]
        lengths = torch.tensor([len(waveform) for waveform in waveforms], device=self.device)
        return Stream(*(tensor.cpu() for tensor in front_end.stream(padded.to(self.device), lengths)))

    def _watch(self, front_end: Any, recording: Recording) -> Stream:
        from spkrec.data.video import read_video  # PyAV is slow to import, and most systems have no video

        video = read_video(recording)
        with torch.no_grad():
            stream = front_end(*(part.to(self.device) for part in video)) if video else front_end.missing()
        return Stream(*(tensor.cpu() for tensor in stream))


def undecodable(recordings: Sequence[Recording], sample_rate: int) -> list[str]:
    """What is wrong with each recording that cannot be heard."""
    try:
        _in_parallel(lambda recording: len(read_audio(recording, sample_rate)), recordings)
    except ExceptionGroup as group:
        return [str(error) for error in group.exceptions]
    return []


def _group(order: list[int], probes: Sequence[Probe]) -> Iterator[list[int]]:
    """Cut rows, shortest first, into shards of bounded padded size."""
    rows: list[int] = []
    for row in order:
        if rows and (len(rows) + 1) * probes[row].seconds > SHARD_SECONDS:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows


def _in_parallel(function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    """Map on threads. Refusals come back together, as an ExceptionGroup."""

    def attempt(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InputError as error:
            return error

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        results = list((pool.map if len(columns[0]) > 1 else map)(attempt, *columns))
    if errors := [result for result in results if isinstance(result, InputError)]:
        raise ExceptionGroup("recordings that cannot be used", errors)
    return results
