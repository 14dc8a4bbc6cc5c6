"""Recordings -> features: parallel decoding, channels, front ends and the cache."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spkrec.batch import Columns, Stream
from spkrec.data.audio import read_audio
from spkrec.data.recording import Probe, Recording
from spkrec.data.store import Store, StoredStream
from spkrec.data.takes import Shard, Source, Take, Takes
from spkrec.errors import InputError, refuse_all
from spkrec.features import FrontEnd
from spkrec.files import digest

SHARD_SECONDS = 600  # of padded audio
CPU = torch.device("cpu")

Listener = Callable[[Recording, Tensor, int], None]  # is given each waveform, and its rate, as it is decoded


class _Input(NamedTuple):
    recording: Recording
    sound: str  # a digest of what an audio front end is given
    sight: str  # a digest of what a video front end is given


def describe_columns(front_ends: Mapping[str, Any]) -> dict[str, Columns]:
    return {name: Columns(getattr(front_end, "deltas", 0)) for name, front_end in front_ends.items()}


@dataclass
class Extractor:
    """Runs front ends over recordings, shard by shard, and keeps the streams in `store`."""

    front_ends: Mapping[str, Any]  # a FrontEnd hears the audio; any other component sees the video
    device: torch.device
    store: Store = field(default_factory=Store)
    listener: Listener | None = None
    remove_offset: bool = True

    def __call__(self, recordings: Sequence[Recording], probes: Sequence[Probe], copies: int = 0) -> Takes:
        """The streams of the recordings, the last `copies` of which are copies through other channels.

        One error lists every file that cannot be decoded.
        """
        channels = _channel_keys(recordings)
        variants = [r.edit.kind if r.edit else "" for r in recordings[: len(recordings) - copies]]
        variants += ["copy"] * copies
        inputs = [
            _Input(
                row,
                sound=digest(probe.digest, *channel),
                sight=digest(probe.digest, probe.video, row.edit.key() if row.edit else None),
            )
            for row, probe, channel in zip(recordings, probes, channels, strict=True)
        ]
        takes = [
            Take(*row.entry, row.identity, probe.digest, variant, digest(sound, sight))
            for (row, sound, sight), probe, variant in zip(inputs, probes, variants, strict=True)
        ]
        recipes = self._recipes()
        shards = [self._shard(rows, inputs, recipes) for rows in _group(inputs, probes, channels)]
        problems: list[str] = []
        for shard in self.store.progress("features", self.store.ranks.share(shards)):
            try:
                for name in shard.sources:
                    shard.stored(name)
            except ExceptionGroup as group:
                problems += [str(error) for error in group.exceptions]
        refuse_all(
            [problem for found in self.store.ranks.gather(problems) for problem in found], "recordings"
        )
        return Takes(takes, shards, describe_columns(self.front_ends), recipes)

    def _recipes(self) -> dict[str, str]:
        """For each stream, a digest of how it is made. Without a cache, none is needed."""
        if self.store.cache is None:
            return {}
        conditions = self.device.type, self.remove_offset
        return {name: digest(end.fingerprint(), conditions) for name, end in self.front_ends.items()}

    def _shard(self, rows: list[int], inputs: list[_Input], recipes: dict[str, str]) -> Shard:
        recordings, sounds, sights = zip(*(inputs[row] for row in rows), strict=True)

        @functools.cache  # the front ends share one decoding, which is freed when the last of them has run
        def waveforms(rate: int) -> list[Tensor]:
            return _in_parallel(functools.partial(self._hear, rate), recordings, sounds)

        def make(front_end: Any) -> Stream:
            if isinstance(front_end, FrontEnd):
                return self._analyze(front_end, waveforms(front_end.sample_rate))
            return Stream.concatenate(_in_parallel(functools.partial(self._watch, front_end), recordings))

        sources: dict[str, Source] = {}
        for name, end in self.front_ends.items():
            key = digest(recipes[name], sounds if isinstance(end, FrontEnd) else sights) if recipes else None
            sources[name] = StoredStream(self.store, key, functools.partial(make, end))
        return Shard(rows, sources, digest(sounds, sights) if recipes else None)

    def _hear(self, rate: int, recording: Recording, sound: str) -> Tensor:
        waveform = read_audio(recording, rate)
        if self.listener:
            self.listener(recording, waveform, rate)
        if self.remove_offset:
            waveform -= waveform.mean()
        if recording.channel is None:
            return waveform
        seed = int(sound[:15], 16)  # from the content, so that the order of rows changes no noise
        return recording.channel(waveform, rate, seed)

    @torch.no_grad()
    def _analyze(self, front_end: FrontEnd, waveforms: list[Tensor]) -> Stream:
        padded = pad_sequence(waveforms, batch_first=True) if len(waveforms) > 1 else waveforms[0][None]
        lengths = torch.tensor([len(waveform) for waveform in waveforms], device=self.device)
        return front_end.stream(padded.to(self.device), lengths).to(CPU)

    def _watch(self, front_end: Any, recording: Recording) -> Stream:
        from spkrec.data.video import read_video  # PyAV is slow to import, and most systems have no video

        video = read_video(recording)
        with torch.no_grad():
            stream = front_end(*(part.to(self.device) for part in video)) if video else front_end.missing()
        return stream.to(CPU)


def undecodable(recordings: Sequence[Recording], sample_rate: int) -> list[str]:
    """Decode the recordings, and give a message for each one that cannot be used."""
    try:
        _in_parallel(lambda recording: len(read_audio(recording, sample_rate)), recordings)
    except ExceptionGroup as group:
        return [str(error) for error in group.exceptions]
    return []


def _channel_keys(recordings: Sequence[Recording]) -> list[tuple[Any, int]]:
    """Each row's channel settings and seed, for its cache key.

    The seed is 0 where the channel draws nothing, so that runs with other seeds share the features.
    """
    channels = {id(row.channel): row.channel for row in recordings if row.channel is not None}
    keys = {number: channel.key() for number, channel in channels.items()}

    def key(row: Recording) -> tuple[Any, int]:
        if row.channel is None:
            return None, 0
        return keys[id(row.channel)], row.seed if row.channel.random else 0

    return [key(row) for row in recordings]


def _group(
    inputs: list[_Input], probes: Sequence[Probe], channels: list[tuple[Any, int]]
) -> Iterator[list[int]]:
    """The rows of each shard: recordings of like length, up to SHARD_SECONDS with their padding.

    A shard has one channel, so that a sweep over the tests' channel finds the other shards in the cache.
    """
    by_channel = defaultdict(list)
    for row in sorted(range(len(probes)), key=lambda row: (probes[row].seconds, inputs[row].sight)):
        by_channel[repr(channels[row])].append(row)
    for _, ordered in sorted(by_channel.items()):
        rows: list[int] = []
        for row in ordered:
            if rows and (len(rows) + 1) * probes[row].seconds > SHARD_SECONDS:
                yield rows
                rows = []
            rows.append(row)
        yield rows


def _in_parallel(function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    """Like `map`, on threads. All InputErrors are raised together, as an ExceptionGroup."""

    def attempt(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InputError as error:
            return error

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        apply = pool.map if len(columns[0]) > 1 else map  # one item is not worth starting a thread
        results = list(apply(attempt, *columns))
    if errors := [result for result in results if isinstance(result, InputError)]:
        raise ExceptionGroup("recordings that cannot be used", errors)
    return results
