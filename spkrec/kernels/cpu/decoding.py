"""The Viterbi and forward recursions, with a state in each float64 lane.

Tables are read by diagonals, so the work follows the number of distinct jumps: three for stay, next, skip.
"""

import math

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, exp, log, scratch, whole_vectors
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import (
    LANES,
    any_lane,
    double,
    load,
    load_first,
    maximum,
    prefetch,
    single,
    store,
    where,
)
from spkrec.kernels.cpu.threads import array, spread

NEVER = -np.inf
GROUP = 8  # sequences decoded in turns, so that the CPU overlaps their steps


def _diagonals(transitions: Tensor) -> tuple[Array, Array]:
    """Rearrange tables (V, S, S) by the size of the jump, which is the target state less the source.

    Returns the jumps (J,) that any table allows, largest first, and bands (V * J, S padded to whole vectors):
    bands[v * J + j, s] is table v's score for reaching state s by jumps[j].
    """
    tables = array(transitions)
    states = tables.shape[1]
    sources, targets = np.nonzero((tables != NEVER).any(0) | np.eye(states, dtype=bool))
    jumps, slots = np.unique(sources - targets, return_inverse=True)
    bands = np.full((len(tables), len(jumps), math.ceil(states / LANES) * LANES), NEVER)
    bands[:, slots, targets] = tables[:, sources, targets]
    bands[np.isnan(tables).any((1, 2))] = np.nan  # so that a NaN reaches the score from any place in a table
    return -jumps, bands.reshape(-1, bands.shape[2])


@kernel
def _margin(jumps: Array) -> int:
    """Columns of -inf on each side of a row of scores, for shifted loads to read."""
    return (max(jumps[0], -jumps[-1]) + 7) // 8 * 8


@kernel
def _best_paths(
    items: Array,
    emissions: Array,
    lengths: Array,
    jumps: Array,
    bands: Array,
    conditions: Array,
    start: Array,
    end: Array,
    scores: Array,
    paths: Array,
) -> None:
    frames, states = emissions.shape[1:]
    margin, flat, slots = _margin(jumps), emissions.reshape(-1, states), min(GROUP, len(items))
    # Each sequence of a group has a slot: two rows of path scores, for even and odd frames, and a row per
    # frame of `taken`, the jump by which the best path reached each state.
    rows = scratch(2 * slots, whole_vectors(states) + 2 * margin, np.float64)
    taken, steps = scratch(frames * slots, states, np.int16), jumps.astype(np.float32)
    for first in range(0, len(items), slots):
        group = items[first : first + slots]
        rows[:] = NEVER
        longest = 0
        for slot, b in enumerate(group):
            longest, scores[b] = max(longest, lengths[b]), NEVER
            for state in range(states if lengths[b] else 0):
                rows[2 * slot, margin + state] = start[b, state] + emissions[b, 0, state]
                if np.isnan(rows[2 * slot, margin + state]):
                    scores[b] = np.nan
        for t in range(1, longest):
            for slot in range(len(group)):
                b = np.uintp(group[slot])
                if t >= lengths[b]:
                    continue
                table, before = conditions[b, np.uintp(t)] * len(jumps), 2 * slot + ((t - 1) & 1)
                row = group[slot] * frames + t
                for column in range(0, states, LANES):
                    best, jump = double(NEVER), single(0)
                    for j in range(len(jumps)):
                        arrival = load(rows, before, margin + column - jumps[j]) + load(
                            bands, table + j, column
                        )
                        jump, best = where(arrival > best, steps[j], jump), maximum(best, arrival)
                    best += load_first(flat, row, column, states - column)
                    prefetch(flat, row + 8, column)
                    store(rows, before ^ 1, margin + column, best)  # the slot's other row
                    store(taken, t * slots + slot, column, jump)
                    if any_lane(math.isnan(best)):  # noted now, since a later maximum could drop the NaN
                        scores[b] = np.nan
        for slot, b in enumerate(group):
            state = 0
            for last in range(states):
                score = rows[2 * slot + ((lengths[b] - 1) & 1), margin + last] + end[b, last]
                if score > scores[b] or np.isnan(score):
                    scores[b], state = score, last
            traced = lengths[b] if scores[b] > NEVER else 0  # frames of the path, if there is one
            path = paths[b]
            path[traced:] = -1
            for t in range(traced - 1, -1, -1):
                path[np.uintp(t)] = state
                state -= taken[np.uintp(t * slots + slot), np.uintp(state)]


def best_paths(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    jumps, bands = _diagonals(transitions)
    scores, paths = np.empty(len(emissions)), np.empty(emissions.shape[:2], np.int64)
    arguments = emissions, lengths, jumps, bands, _read_only(conditions), start, end, scores, paths
    spread(_best_paths, np.arange(len(emissions)), paths.size * bands.shape[1] * len(jumps) * 8, *arguments)
    return torch.from_numpy(scores), torch.from_numpy(paths)


def _read_only(conditions: Tensor) -> Array:
    """A read-only view, so that a broadcast condition is never copied out."""
    view = conditions.numpy().view()
    view.flags.writeable = False
    return view


@kernel
def _forward_lattice(
    items: Array,
    emissions: Array,
    lengths: Array,
    jumps: Array,
    bands: Array,
    conditions: Array,
    start: Array,
    out: Array,
) -> None:
    frames, states = emissions.shape[1:]
    margin, flat = _margin(jumps), emissions.reshape(-1, states)
    rows = scratch(2, whole_vectors(states) + 2 * margin, np.float64)  # even and odd frames
    for b in items:
        rows[:] = NEVER
        for state in range(states):
            out[b, 0, state] = rows[0, margin + state] = start[b, state] + emissions[b, 0, state]
        for t in range(1, lengths[b]):
            table, before = conditions[b, t] * len(jumps), (t - 1) & 1
            for column in range(0, states, LANES):
                best, total, source = double(NEVER), single(0), margin + column
                for j in range(len(jumps)):
                    best = maximum(
                        best, load(rows, before, source - jumps[j]) + load(bands, table + j, column)
                    )
                peak = where(best > NEVER, best, 0)
                for j in range(len(jumps)):
                    total += exp(
                        load(rows, before, source - jumps[j]) + load(bands, table + j, column) - peak
                    )
                best += log(total)
                store(rows, t & 1, source, best + load_first(flat, b * frames + t, column, states - column))
            for state in range(states):
                out[b, t, state] = rows[t & 1, margin + state]
        out[b, lengths[b] :] = NEVER


def forward_lattice(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor
) -> Tensor:
    jumps, bands = _diagonals(transitions)
    out = np.empty(emissions.shape)
    arguments = emissions, lengths, jumps, bands, _read_only(conditions), start, out
    spread(_forward_lattice, np.arange(len(out)), out.size * len(jumps) * 100, *arguments)
    return torch.from_numpy(out)
