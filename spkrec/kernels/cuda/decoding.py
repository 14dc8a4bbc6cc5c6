"""The Viterbi recursion and its trace back in one kernel, with the scores in registers.

Each state reads only the states that may precede it, so a left-to-right model costs two or three
additions per state and frame, whatever its size.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import launch

TILE = 256  # sequences × states in one program
NEVER = tl.constexpr(-float("inf"))


@triton.jit
def _best_paths(
    emissions: tl.tensor,
    lengths: tl.tensor,
    sources: tl.tensor,
    fan_in: tl.tensor,
    arcs: tl.tensor,
    conditions: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    pointers: tl.tensor,
    totals: tl.tensor,
    paths: tl.tensor,
    batch: tl.tensor,
    width: tl.tensor,
    S: tl.constexpr,
    SEQUENCES: tl.constexpr,
    STATES: tl.constexpr,
) -> None:
    b, s = tl.program_id(0).to(tl.int64) * SEQUENCES + tl.arange(0, SEQUENCES), tl.arange(0, STATES)
    length = tl.minimum(tl.load(lengths + b, b < batch, 0), width).to(tl.int32)
    longest, ranks = tl.max(length), tl.load(fan_in).to(tl.int32)
    cells, edges = (b * width * S)[:, None] + s[None, :], (b * S)[:, None] + s[None, :]
    real = (length > 0)[:, None] & (s < S)[None, :]
    scores = tl.load(start + edges, real, NEVER) + tl.load(emissions + cells, real, 0.0)
    broken = scores != scores  # a later maximum could hide a NaN
    for t in range(1, longest):
        running = real & (t < length)[:, None]
        table = arcs + tl.load(conditions + b * width + t, t < length, 0) * (S * S)
        best, origin = tl.full(scores.shape, NEVER, tl.float64), tl.zeros(scores.shape, tl.int32)
        for rank in range(ranks):
            source = tl.broadcast_to(tl.load(sources + rank * S + s, s < S, 0)[None, :], scores.shape)
            arrival = tl.gather(scores, source, 1) + tl.load(
                table[:, None] + rank * S + s[None, :], running, 0.0
            )
            broken |= arrival != arrival
            origin = tl.where(arrival > best, source, origin)
            best = tl.where(arrival > best, arrival, best)
        tl.store(pointers + cells + t * S, origin, running)
        scores = tl.where(running, best + tl.load(emissions + cells + t * S, running, 0.0), scores)
    scores += tl.load(end + edges, real, 0.0)
    failed = tl.max((broken | (scores != scores)).to(tl.int32), 1) > 0
    total, state = tl.max(tl.where(failed[:, None], NEVER, scores), 1, return_indices=True)
    tl.store(totals + b, tl.where(failed, float("nan"), total), b < batch)
    tl.debug_barrier()  # the trace reads pointers that other threads stored
    for back in range(longest):
        frame = longest - 1 - back
        tracing = (frame < length) & (total > NEVER)
        tl.store(paths + b * width + frame, state, tracing)
        previous = tl.load(pointers + (b * width + frame) * S + state, tracing & (frame > 0), 0)
        state = tl.where(tracing, previous.to(tl.int32), state)


def best_paths(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    batch, width, states = emissions.shape
    forbidden = (transitions == -torch.inf).all(0)
    sources = forbidden.byte().argsort(dim=0, stable=True)  # [rank, to], the allowed ones first
    fan_in = (~forbidden).sum(0).max()  # stays on the device
    arcs = transitions.gather(1, sources.expand_as(transitions))
    pointers = emissions.new_empty(emissions.shape, dtype=torch.uint8 if states <= 256 else torch.int16)
    totals, paths = transitions.new_empty(batch), emissions.new_full((batch, width), -1, dtype=torch.long)
    padded = triton.next_power_of_2(states)
    sequences = max(TILE // padded, 1)
    inputs = emissions, lengths, sources.int(), fan_in, arcs, conditions, start, end
    tiles = {"S": states, "SEQUENCES": sequences, "STATES": padded}
    launch(
        _best_paths, triton.cdiv(batch, sequences), *inputs, pointers, totals, paths, batch, width, **tiles
    )
    return totals, paths
