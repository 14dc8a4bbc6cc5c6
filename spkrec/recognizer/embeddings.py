"""A system's vectors or frames, recording by recording."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from spkrec.data.audio import probe_all
from spkrec.data.recording import Recording
from spkrec.errors import InputError
from spkrec.recognizer.streams import apply_steps, extract
from spkrec.recognizer.system import System

SECONDS_AT_ONCE = 1200


def embeddings(
    system: System, recordings: Sequence[Recording], frames: bool = False
) -> Iterator[tuple[int, Tensor]]:
    """Each recording's place, and its vector (E,) or frames (T, D). Few are in memory at a time.

    The vector is what the model is given, and for a fusion its members' vectors end to end. The frames are
    the front end's.
    """
    probes = probe_all(recordings)
    ends = list(itertools.accumulate(probe.seconds for probe in probes))
    read = list(dict.fromkeys(stream for part in system.model.parts() for stream in part.streams))
    for _, places in itertools.groupby(range(len(probes)), key=lambda place: ends[place] // SECONDS_AT_ONCE):
        rows = list(places)
        takes = extract(system, [recordings[row] for row in rows], [probes[row] for row in rows])
        for shard in takes.shards if frames else apply_steps(system, takes).shards:
            if frames:
                values, lengths, _ = shard.stream(system.speech_stream)
                found = [row[:length].clone() for row, length in zip(values, lengths.tolist(), strict=True)]
            elif vectors := [s.values[:, 0] for s in map(shard.stream, read) if s.values.shape[1] == 1]:
                found = list(torch.cat(vectors, 1))
            else:
                raise InputError(
                    "this set-up makes no vectors; ask for its frames (--frames, or frames=True)"
                )
            yield from zip((rows[row] for row in shard.rows), found, strict=True)
