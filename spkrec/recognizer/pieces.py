"""Long takes as pieces of one length, so that a threshold found at that length holds for them."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from spkrec.batch import Stream
from spkrec.data.takes import Shard, Takes
from spkrec.models.base import frame_period
from spkrec.recognizer.system import System

MAX_PIECES = 11  # of a take; more would cost time and tell little


def piece_frames(system: System, takes: Takes) -> int:
    period = min(frame_period(shard.stream(system.speech_stream)) for shard in takes.shards[-1:])
    return round(system.decision.piece_seconds / period) or 1 << 40  # a stream of vectors is never cut


def cut(system: System, takes: Takes) -> tuple[Takes, Tensor]:
    """Pieces of the front ends' streams, spread evenly over each take, and the row (pieces,) of each.

    A take that is shorter than two pieces gives its start.
    """
    size, shards = piece_frames(system, takes), []
    owners: list[int] = []
    for shard in takes.shards:
        lengths = shard.stream(system.speech_stream).lengths.clamp(min=1)
        counts = (lengths // size).clamp(1, MAX_PIECES)
        rows = torch.repeat_interleave(counts)
        numbers = torch.arange(len(rows)) - (counts.cumsum(0) - counts)[rows]
        shares = (size / lengths.double()).clamp(max=1)[rows]
        starts = (1 - shares) * numbers / (counts[rows] - 1).clamp(min=1)
        sources = {
            name: functools.partial(_spans, shard, name, rows, starts, shares) for name in shard.sources
        }
        shards.append(Shard(list(range(len(owners), len(owners) + len(rows))), dict(sources)))
        owners += [shard.rows[row] for row in rows.tolist()]
    pieces = replace(takes, rows=[takes.rows[row] for row in owners], shards=shards, recipes={})
    return pieces, torch.tensor(owners)


def _spans(shard: Shard, name: str, rows: Tensor, starts: Tensor, shares: Tensor) -> Stream:
    """Starts and sizes are shares of the take, since streams differ in their rates and dropped frames."""
    stream = shard.stream(name)
    lengths = stream.lengths[rows]
    return stream.spans(rows, (starts * lengths).long(), (shares * lengths).round().long().clamp(min=1))
