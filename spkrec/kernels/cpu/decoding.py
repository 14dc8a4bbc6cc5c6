"""The Viterbi and forward recursions, with a state in each float64 lane.

Tables are read by diagonals, so the work follows the number of distinct jumps: three for stay, next, skip.
"""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, exp, log, scratch, whole_vectors
from spkrec.kernels.cpu.simd import LANES, double, kernel, load, load_first, maximum, single, store, where
from spkrec.kernels.cpu.threads import array, spread

NEVER = -np.inf


def _diagonals(transitions: Tensor) -> tuple[Array, Array]:
    """The jumps (J,) that any table allows, largest first, and their scores (V * J, states) by target."""
    tables = array(transitions)
    states = tables.shape[1]
    sources, targets = np.nonzero((tables != NEVER).any(0) | np.eye(states, dtype=bool))
    jumps, slots = np.unique(sources - targets, return_inverse=True)
    bands = np.full((len(tables), len(jumps), -(-states // LANES) * LANES), NEVER)
    bands[:, slots, targets] = tables[:, sources, targets]
    return -jumps, bands.reshape(-1, bands.shape[2])


@kernel
def _recur(
    emissions: Array,
    jumps: Array,
    bands: Array,
    conditions: Array,
    start: Array,
    summed: bool,
    lattice: Array,
) -> None:
    """Fill lattice[t, margin + state]. The margins hold -inf, which shifted loads may read."""
    states = emissions.shape[1]
    margin = _margin(jumps)
    for state in range(states):
        lattice[0, margin + state] = np.float64(start[state]) + emissions[0, state]
    for t in range(1, len(emissions)):
        table = conditions[t] * len(jumps)
        for column in range(0, states, LANES):
            best = double(NEVER)
            for j in range(len(jumps)):
                arrival = load(lattice, t - 1, margin + column - jumps[j]) + load(bands, table + j, column)
                best = maximum(best, arrival)
            if summed:
                total = single(0)
                for j in range(len(jumps)):
                    arrival = load(lattice, t - 1, margin + column - jumps[j]) + load(
                        bands, table + j, column
                    )
                    total += exp(where(best > NEVER, arrival - best, 0))
                best += log(total)
            store(lattice, t, margin + column, best + load_first(emissions, t, column, states - column))


@kernel
def _margin(jumps: Array) -> int:
    return (max(jumps[0], -jumps[-1]) + 7) // 8 * 8


@kernel
def _empty_lattice(emissions: Array, jumps: Array) -> Array:
    lattice = scratch(emissions.shape[1], whole_vectors(emissions.shape[2]) + 2 * _margin(jumps), np.float64)
    lattice[:] = NEVER
    return lattice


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
    lattice, margin = _empty_lattice(emissions, jumps), _margin(jumps)
    for b in items:
        length, best, state = lengths[b], NEVER, 0
        if length:
            _recur(emissions[b, :length], jumps, bands, conditions[b], start[b], False, lattice)
            for last in range(emissions.shape[2]):
                score = lattice[length - 1, margin + last] + end[b, last]
                if score > best or np.isnan(score):
                    best, state = score, last
        scores[b] = best
        traced = length if best > NEVER else 0
        paths[b, traced:] = -1
        for t in range(traced - 1, 0, -1):  # finding each step again is cheaper than storing pointers
            paths[b, t] = state
            best, jump, table = NEVER, 0, conditions[b, t] * len(jumps)
            for j in range(len(jumps)):
                source = np.uintp(margin + state - jumps[j])
                score = lattice[t - 1, source] + bands[np.uintp(table + j), np.uintp(state)]
                jump, best = (jumps[j], score) if score > best else (jump, best)
            state -= jump
        if traced:
            paths[b, 0] = state


def best_paths(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    jumps, bands = _diagonals(transitions)
    scores, paths = np.empty(len(emissions)), np.empty(emissions.shape[:2], np.int64)
    arguments = emissions, lengths, jumps, bands, _rows(conditions), start, end, scores, paths
    spread(_best_paths, np.arange(len(emissions)), paths.size * bands.shape[1] * len(jumps) * 8, *arguments)
    return torch.from_numpy(scores), torch.from_numpy(paths)


def _rows(conditions: Tensor) -> Array:
    """A view that Numba always types as strided, so a broadcast condition is never copied out."""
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
    lattice, margin = _empty_lattice(emissions, jumps), _margin(jumps)
    for b in items:
        if lengths[b]:
            _recur(emissions[b, : lengths[b]], jumps, bands, conditions[b], start[b], True, lattice)
        for t in range(out.shape[1]):
            for state in range(out.shape[2]):
                out[b, t, state] = lattice[t, margin + state] if t < lengths[b] else NEVER


def forward_lattice(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor
) -> Tensor:
    jumps, bands = _diagonals(transitions)
    out = np.empty(emissions.shape)
    arguments = emissions, lengths, jumps, bands, _rows(conditions), start, out
    spread(_forward_lattice, np.arange(len(out)), out.size * len(jumps) * 100, *arguments)
    return torch.from_numpy(out)
