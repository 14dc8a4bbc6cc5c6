"""Long takes as pieces of one length, so that a threshold found at that length holds for them."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from spkrec.batch import Stream
from spkrec.data.takes import Shard, Takes
from spkrec.functional.padding import ranks_within
from spkrec.models.base import frame_period
from spkrec.recognizer.streams import apply_steps
from spkrec.recognizer.system import System

MAX_PIECES = 11  # of a take; more would cost time and tell little
NEVER_CUT = 1 << 40  # frames in a piece, for a stream of vectors, whose period is infinite


def piece_frames(system: System, takes: Takes) -> int:
    longest = max(takes.shards, key=lambda shard: shard.stored(system.speech_stream).times.shape[1])
    period = frame_period(longest.stored(system.speech_stream))
    return round(system.decision.piece_seconds / period) or NEVER_CUT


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
        shares = (size / lengths.double()).clamp(max=1)[rows]
        starts = (1 - shares) * ranks_within(rows) / (counts[rows] - 1).clamp(min=1)
        sources = {
            name: functools.partial(share_of, shard, name, rows, starts, shares) for name in shard.sources
        }
        shards.append(Shard(list(range(len(owners), len(owners) + len(rows))), dict(sources)))
        owners += [shard.rows[row] for row in rows.tolist()]
    pieces = replace(takes, rows=[takes.rows[row] for row in owners], shards=shards, recipes={})
    return pieces, torch.tensor(owners)


@torch.no_grad()
def piece_scores(system: System, takes: Takes, pairs: Tensor) -> Tensor:
    """Scores (P, MAX_PIECES) of the pieces of pairs (P, 2) of (row, entry), padded with NaN.

    A take that is no longer than a piece has none: it is judged whole.
    """
    found = torch.full((len(pairs), MAX_PIECES), torch.nan, dtype=torch.float64)
    long = takes.lengths(system.speech_stream) > piece_frames(system, takes)
    rows = pairs[:, 0][long[pairs[:, 0]]].unique()
    if not len(rows):
        return found
    pieces, owners = cut(system, takes.select(rows.tolist()))
    numbers = ranks_within(owners)
    for batch in apply_steps(system, pieces).batches(system.device):
        inside = batch.labels.cpu()
        near = torch.isin(pairs[:, 0], rows[owners[inside]]).nonzero()[:, 0]
        places, chosen = (rows[owners[inside], None] == pairs[near, 0]).nonzero().unbind(1)
        listed = torch.stack([places, pairs[near[chosen], 1]], 1).to(system.device)
        found[near[chosen], numbers[inside[places]]] = system.model(batch, listed).value.cpu()
    return found


def throughout(pieces: Tensor, threshold: float) -> Tensor:
    """(P,): whether the median of the `piece_scores` passes, or there are no pieces.

    A long take gives a stranger a steadier and often higher score, and may hold the speaker among others.
    """
    medians = pieces.clamp(min=-1e30).nanquantile(0.5, dim=1) if len(pieces) else pieces[:, 0]
    return medians.isnan() | (medians > threshold)


def share_of(shard: Shard, name: str, rows: Tensor, starts: Tensor, shares: Tensor) -> Stream:
    """Starts and sizes are shares of the take, since streams differ in their rates and dropped frames."""
    stream = shard.stream(name)
    lengths = stream.lengths[rows]
    return stream.spans(rows, (starts * lengths).long(), (shares * lengths).round().long().clamp(min=1))
