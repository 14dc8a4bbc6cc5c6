"""The Viterbi recursion with its trace back, and the forward recursion, each in one kernel.

Each state reads only the states that may precede it, so a left-to-right model costs two or three
additions per state and frame, whatever its size.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import launch

TILE = 256  # sequences × states in one program
NEVER = tl.constexpr(-float("inf"))
LOWEST = tl.constexpr(-1e300)  # a finite first peak, so that -inf minus the peak is not NaN


@triton.jit
def _tile(
    lengths: tl.tensor,
    batch: tl.tensor,
    width: tl.tensor,
    S: tl.constexpr,
    SEQUENCES: tl.constexpr,
    STATES: tl.constexpr,
) -> tuple:
    """This program's share of the work.

    Returns its sequences (SEQUENCES,), the state numbers (STATES,), the sequences' lengths, the offsets of
    their first frames' emissions (SEQUENCES, STATES), and a mask of the same shape that is false in padding.
    """
    b, s = tl.program_id(0).to(tl.int64) * SEQUENCES + tl.arange(0, SEQUENCES), tl.arange(0, STATES)
    length = tl.minimum(tl.load(lengths + b, b < batch, 0), width).to(tl.int32)
    return b, s, length, (b * width * S)[:, None] + s[None, :], (length > 0)[:, None] & (s < S)[None, :]


@triton.jit
def _arrivals(
    scores: tl.tensor,
    sources: tl.tensor,
    table: tl.tensor,
    rank: tl.tensor,
    running: tl.tensor,
    S: tl.constexpr,
) -> tuple:
    """Each state's `rank`th predecessor, and the score of arriving from it. Both are (sequences, states)."""
    s = tl.arange(0, scores.shape[1])
    source = tl.broadcast_to(tl.load(sources + rank * S + s, s < S, 0)[None, :], scores.shape)
    arc = tl.load(table[:, None] + rank * S + s[None, :], running, 0.0)
    return source, tl.gather(scores, source, 1) + arc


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
    b, s, length, cells, real = _tile(lengths, batch, width, S, SEQUENCES, STATES)
    longest, ranks = tl.max(length), tl.load(fan_in).to(tl.int32)
    edges = (b * S)[:, None] + s[None, :]
    scores = tl.load(start + edges, real, NEVER) + tl.load(emissions + cells, real, 0.0)
    broken = scores != scores  # NaN is noted apart, since a later maximum could drop it
    for t in range(1, longest):
        running = real & (t < length)[:, None]
        table = arcs + tl.load(conditions + b * width + t, t < length, 0) * (S * S)
        best, origin = tl.full(scores.shape, NEVER, tl.float64), tl.zeros(scores.shape, tl.int32)
        for rank in range(ranks):
            source, arrival = _arrivals(scores, sources, table, rank, running, S)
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


@triton.jit
def _forward_lattice(
    emissions: tl.tensor,
    lengths: tl.tensor,
    sources: tl.tensor,
    fan_in: tl.tensor,
    arcs: tl.tensor,
    conditions: tl.tensor,
    start: tl.tensor,
    lattice: tl.tensor,
    batch: tl.tensor,
    width: tl.tensor,
    S: tl.constexpr,
    SEQUENCES: tl.constexpr,
    STATES: tl.constexpr,
) -> None:
    b, s, length, cells, real = _tile(lengths, batch, width, S, SEQUENCES, STATES)
    ranks = tl.load(fan_in).to(tl.int32)
    scores = tl.load(start + (b * S)[:, None] + s[None, :], real, NEVER) + tl.load(
        emissions + cells, real, 0.0
    )
    tl.store(lattice + cells, scores, real)
    for t in range(1, tl.max(length)):
        running = real & (t < length)[:, None]
        table = arcs + tl.load(conditions + b * width + t, t < length, 0) * (S * S)
        peak, mass = tl.full(scores.shape, LOWEST, tl.float64), tl.zeros(scores.shape, tl.float64)
        for rank in range(ranks):  # a running log-sum-exp
            _, arrival = _arrivals(scores, sources, table, rank, running, S)
            higher = tl.maximum(peak, arrival)
            peak, mass = higher, mass * tl.exp(peak - higher) + tl.exp(arrival - higher)
        # As in the torch form, one NaN spoils every state that follows, whatever the arcs.
        broken = tl.max((real & (scores != scores)).to(tl.int32), 1) > 0
        scores = peak + tl.log(mass) + tl.load(emissions + cells + t * S, running, 0.0)
        scores = tl.where(broken[:, None], float("nan"), scores)
        tl.store(lattice + cells + t * S, scores, running)


def _predecessors(transitions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Reorder tables (V, S, S) so that the kernels visit only the arcs that some table allows.

    Returns sources (S, S), whose column s lists the predecessors of state s, allowed ones first; the largest
    number of allowed predecessors; and the tables, with each column in the order of `sources`.
    """
    forbidden = (transitions == -torch.inf).all(0)
    sources = forbidden.byte().argsort(dim=0, stable=True)
    fan_in = (~forbidden).sum(0).max()  # stays on the device
    return sources.int(), fan_in, transitions.gather(1, sources.expand_as(transitions))


def _launch(kernel: Any, emissions: Tensor, *others: Tensor) -> None:
    batch, width, states = emissions.shape
    padded = triton.next_power_of_2(states)
    sequences = max(TILE // padded, 1)
    tiles = {"S": states, "SEQUENCES": sequences, "STATES": padded}
    launch(kernel, triton.cdiv(batch, sequences), emissions, *others, batch, width, **tiles)


def best_paths(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    batch, width, states = emissions.shape
    pointers = emissions.new_empty(emissions.shape, dtype=torch.uint8 if states <= 256 else torch.int16)
    totals, paths = transitions.new_empty(batch), emissions.new_full((batch, width), -1, dtype=torch.long)
    inputs = emissions, lengths, *_predecessors(transitions), conditions, start, end
    _launch(_best_paths, *inputs, pointers, totals, paths)
    return totals, paths


def forward_lattice(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor
) -> Tensor:
    lattice = emissions.new_full(emissions.shape, -torch.inf, dtype=torch.float64)
    _launch(_forward_lattice, emissions, lengths, *_predecessors(transitions), conditions, start, lattice)
    return lattice
