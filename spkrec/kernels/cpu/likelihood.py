"""Mixture likelihoods and statistics, with a frame in each lane and no frames × components matrix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, exp, log, multiply, scratch, transpose, whole_vectors
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import (
    LANES,
    any_lane,
    lane_sum,
    load,
    load_first,
    maximum,
    minimum,
    single,
    store,
    where,
)
from spkrec.kernels.cpu.threads import array, spread, sum_by_slot, tiles

# Frames summed in float32. With an odd multiple of LANES, rows of scratch do not share cache sets.
TILE = 7 * LANES


@kernel
def _expand(frames: Array, centre: Array, terms: Array, lanes: Array, out: Array) -> None:
    """out[f, t] = the f-th monomial of frames[t] - centre. `lanes` is scratch."""
    transpose(frames, lanes)
    for column in range(0, len(frames), LANES):
        for d in range(len(centre)):
            store(lanes, d, column, load(lanes, d, column) - centre[d])
        store(lanes, len(centre), column, 1)
        for f in range(len(terms)):
            store(out, f, column, load(lanes, terms[f, 0], column) * load(lanes, terms[f, 1], column))


@kernel
def _exponentiate(logits: Array, column: int) -> tuple[Any, Any]:
    """Replace logits (K, frames) by exp(logit - peak), for the LANES frames from `column` on.

    Returns two vectors: each frame's sum of the new values, and the log-sum-exp of its logits.
    """
    peak, total = load(logits, 0, column), single(0)
    for k in range(1, len(logits)):
        peak = maximum(load(logits, k, column), peak)
    for k in range(len(logits)):
        value = exp(load(logits, k, column) - peak)
        store(logits, k, column, value)
        total += value
    return total, peak + log(total)


@kernel
def _log_likelihoods(
    items: Array, frames: Array, centres: Array, coefficients: Array, terms: Array, pairs: Array, out: Array
) -> None:
    states, components, width = coefficients.shape[1:]
    lanes, monomials = scratch(frames.shape[2] + 1, LANES, np.float32), scratch(width, LANES, np.float32)
    logits, result = scratch(components, LANES, np.float32), scratch(states, LANES, np.float32)
    for item in range(len(items)):
        pair, start, stop = items[item, 0], items[item, 1], items[item, 2]
        recording, model = pairs[pair, 0], pairs[pair, 1]
        for offset in range(start, stop, LANES):
            block = frames[recording, offset : min(offset + LANES, stop)]
            _expand(block, centres[model], terms, lanes, monomials)
            for state in range(states):
                multiply(coefficients[model, state], monomials, logits, width, LANES)
                store(result, state, 0, _exponentiate(logits, 0)[1])
            target = out[pair, offset:]
            for t in range(len(block)):
                for state in range(states):
                    target[t, state] = result[state, t]


def log_likelihoods(
    frames: Tensor, lengths: Tensor, centres: Tensor, coefficients: Tensor, terms: Tensor, pairs: Tensor
) -> Tensor:
    out = np.zeros((len(pairs), frames.shape[1], coefficients.shape[1]), np.float32)
    items = tiles(lengths[pairs[:, 0]], 16 * LANES)
    work = len(pairs) * frames.shape[1] * (coefficients.shape[1:].numel() + 1000)
    spread(_log_likelihoods, items, work, frames, centres, coefficients, terms, pairs, out)
    return torch.from_numpy(out)


@kernel
def _moments(
    items: Array,
    frames: Array,
    weights: Array,
    centres: Array,
    coefficients: Array,
    terms: Array,
    models: Array,
    slots: Array,
) -> tuple[int, Array]:
    """The first slot of these tiles, and sums (slots, K, F + 1) from that slot on.

    The extra column holds a slot's log-likelihood, in its first row.
    """
    components, width = coefficients.shape[1:]
    first = slots[items[0, 0]]
    totals = np.zeros((slots[items[-1, 0]] - first + 1, components, width + 1))
    lanes, monomials = scratch(frames.shape[2] + 1, TILE, np.float32), scratch(width, TILE, np.float32)
    posteriors, rows = scratch(components, TILE, np.float32), scratch(TILE, width, np.float32)
    sums, result = scratch(components, width, np.float32), scratch(1, TILE, np.float32)
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        count, model, total = stop - start, models[recording], totals[slots[recording] - first]
        _expand(frames[recording, start:stop], centres[model], terms, lanes, monomials)
        multiply(coefficients[model], monomials, posteriors, width, count)
        for column in range(0, count, LANES):
            weight = load_first(weights, recording, start + column, count - column)
            mass, log_likelihood = _exponentiate(posteriors, column)
            store(result, 0, column, weight * log_likelihood)
            # Scaling the monomials has the effect of normalising the posteriors, on fewer rows.
            scale = weight / mass
            for f in range(width):
                store(monomials, f, column, load(monomials, f, column) * scale)
        for t in range(count):
            total[0, width] += result[0, t]
        transpose(monomials, rows)
        multiply(posteriors, rows, sums, count, width)
        for k in range(components):
            for f in range(width):
                total[k, f] += sums[k, f]
    return first, totals


def moments(
    frames: Tensor,
    lengths: Tensor,
    weights: Tensor,
    centres: Tensor,
    coefficients: Tensor,
    terms: Tensor,
    models: Tensor,
    slots: Tensor,
    slot_count: int,
) -> tuple[Tensor, Tensor]:
    components, width = coefficients.shape[1:]
    items = tiles(lengths, TILE, slots)
    work = int(array(lengths).sum()) * (components + 40) * width * 2
    arguments = frames, weights, centres, coefficients, terms, models, slots
    totals = sum_by_slot(_moments, items, work, (slot_count, components, width + 1), *arguments)
    return totals[..., :width], totals[:, 0, width]  # the spare column carries the log-likelihood


@kernel
def _top_components(
    items: Array, frames: Array, centre: Array, coefficients: Array, terms: Array, out: Array
) -> None:
    (components, width), count = coefficients.shape, out.shape[2]
    lanes, monomials = scratch(frames.shape[2] + 1, LANES, np.float32), scratch(width, LANES, np.float32)
    logits = scratch(components, LANES, np.float32)
    best, chosen = scratch(count, LANES, np.float32), scratch(count, LANES, np.float32)
    for item in range(len(items)):
        recording, start, stop = items[item, 0], items[item, 1], items[item, 2]
        _expand(frames[recording, start:stop], centre, terms, lanes, monomials)
        multiply(coefficients, monomials, logits, width, LANES)
        best[:] = -np.inf
        for k in range(components):
            value, index = load(logits, k, 0), single(k)
            if any_lane(value > load(best, count - 1, 0)):
                for rank in range(count):  # an insertion sort in every lane at once
                    held, held_index = load(best, rank, 0), load(chosen, rank, 0)
                    store(best, rank, 0, maximum(value, held))
                    store(chosen, rank, 0, where(value > held, index, held_index))
                    index, value = where(value > held, held_index, index), minimum(value, held)
        for t in range(stop - start):
            for rank in range(count):
                out[recording, start + t, rank] = chosen[rank, t]


def top_components(
    frames: Tensor, lengths: Tensor, centre: Tensor, coefficients: Tensor, terms: Tensor, count: int
) -> Tensor:
    out = np.zeros((*frames.shape[:2], count), np.int64)
    work = int(array(lengths).sum()) * coefficients.numel()
    spread(_top_components, tiles(lengths, LANES), work, frames, centre, coefficients, terms, out)
    return torch.from_numpy(out)


@kernel
def _selected_totals(
    items: Array, frames: Array, centre: Array, table: Array, selection: Array, pairs: Array, out: Array
) -> None:
    dim, count = frames.shape[2], selection.shape[2]
    columns = whole_vectors(dim)
    centred, offset = scratch(TILE, dim, np.float32), centre.reshape(1, dim)
    logits, result = scratch(count, TILE, np.float32), scratch(1, TILE, np.float32)
    held = -1, -1  # the recording and start of the frames now in `centred`
    for item in range(len(items)):
        pair, start, stop = items[item, 0], items[item, 1], items[item, 2]
        recording, model = pairs[pair, 0], table[pairs[pair, 1]]
        block, chosen = frames[recording, start:stop], selection[recording, start:stop]
        if held != (recording, start):
            held = recording, start
            for t in range(len(block)):
                for d in range(0, columns, LANES):
                    store(centred, t, d, load_first(block, t, d, dim - d) - load_first(offset, 0, d, dim - d))
        for t in range(len(block)):
            for rank in range(count):
                k, products = np.uintp(chosen[t, rank]), single(0)
                for d in range(0, columns, LANES):
                    z = load(centred, t, d)
                    products += z * (
                        load_first(model, k, d, dim - d) + z * load_first(model, k, dim + d, dim - d)
                    )
                logits[rank, t] = lane_sum(products) + model[k, 2 * dim]
        for column in range(0, len(block), LANES):
            store(result, 0, column, _exponentiate(logits, column)[1])
        total = 0.0
        for t in range(len(block)):
            total += result[0, t]
        out[items[item, 3]] = total


def selected_totals(
    frames: Tensor, lengths: Tensor, centre: Tensor, coefficients: Tensor, selection: Tensor, pairs: Tensor
) -> Tensor:
    items = tiles(lengths[pairs[:, 0]], TILE, pairs[:, 1])  # by model, so that each stays in the cache
    out = np.empty(len(items))
    work = len(items) * TILE * selection.shape[2] * coefficients.shape[2] * 4
    numbered = np.column_stack([items, np.arange(len(items))])
    spread(_selected_totals, numbered, work, frames, centre, coefficients, selection, pairs, out)
    return torch.from_numpy(np.bincount(items[:, 0], out, len(pairs)).astype(np.float64))
