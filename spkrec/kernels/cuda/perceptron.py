"""An epoch of back-propagation in one launch: a program per network, with its parameters in registers.

A layer is a tuple of three (outputs, inputs + 1) tiles, padded with zeros: its weights and Adam's two
moments. A tile of units has a column for each example, and a row of ones for the next layer's biases.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import accurate_dot, dot_tile, launch

EXAMPLES = 32  # of a minibatch at a time
MAX_INPUTS, MAX_UNITS = 128, 64  # counting the row of ones; larger networks take the torch form
LOG_BETA1, LOG_BETA2 = tl.constexpr(math.log(0.9)), tl.constexpr(math.log(0.999))


@triton.jit
def _cells(OUT: tl.constexpr, IN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple:
    """Where a layer's tile lies in the packed parameters, and which of its cells are real."""
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return rows * (IN + 1) + columns, (rows < OUT) & (columns <= IN)


@triton.jit
def _load(start: tl.tensor, stride: tl.tensor, cells: tl.tuple) -> tuple:
    places, real = start + cells[0], cells[1]
    return (
        tl.load(places, real, 0.0),
        tl.load(places + stride, real, 0.0),
        tl.load(places + 2 * stride, real, 0.0),
    )


@triton.jit
def _store(start: tl.tensor, stride: tl.tensor, cells: tl.tuple, layer: tl.tuple) -> None:
    for part in tl.static_range(3):
        tl.store(start + part * stride + cells[0], layer[part], cells[1])


@triton.jit
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return accurate_dot(left, right, tl.zeros((left.shape[0], right.shape[1]), tl.float32))


@triton.jit
def _hidden_units(weights: tl.tensor, below: tl.tensor, H: tl.constexpr) -> tl.tensor:
    rows = tl.arange(0, weights.shape[0])[:, None]
    return tl.where(rows < H, tl.sigmoid(_product(weights, below)), (rows == H).to(tl.float32))


@triton.jit
def _carried_back(weights: tl.tensor, errors: tl.tensor, below: tl.tensor) -> tl.tensor:
    """The errors of the units below. They vanish in the row of ones and in the padding."""
    return _product(tl.trans(weights), errors) * below * (1 - below)


@triton.jit
def _adam(layer: tl.tuple, gradient: tl.tensor, step: tl.tensor, rate: tl.tensor) -> tuple:
    """The layer after one update, with torch's defaults: β₁ = 0.9, β₂ = 0.999 and ε = 1e-8."""
    weights, first, second = layer
    first += 0.1 * (gradient - first)
    second += 0.001 * (gradient * gradient - second)
    size = (rate / (1 - tl.exp(step.to(tl.float64) * LOG_BETA1))).to(tl.float32)
    scale = (1 / (1 - tl.exp(step.to(tl.float64) * LOG_BETA2))).to(tl.float32)
    return weights - size * first / (tl.sqrt(second * scale) + 1e-8), first, second


@triton.jit(do_not_specialize=["stride", "examples", "batch_size", "steps_taken"])
def _train_epoch(
    state: tl.tensor,
    table: tl.tensor,
    classes: tl.tensor,
    rows: tl.tensor,
    losses: tl.tensor,
    stride: tl.tensor,
    examples: tl.tensor,
    batch_size: tl.tensor,
    steps_taken: tl.tensor,
    rate: tl.tensor,
    P: tl.constexpr,
    D: tl.constexpr,
    H: tl.constexpr,
    M: tl.constexpr,
    TWO_HIDDEN: tl.constexpr,
    SQUARED_ERROR: tl.constexpr,
    INPUTS: tl.constexpr,
    HIDDEN: tl.constexpr,
    OUTPUTS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    network, stride = tl.program_id(0).to(tl.int64), stride.to(tl.int64)
    d, m = tl.arange(0, INPUTS)[:, None], tl.arange(0, OUTPUTS)[:, None]
    # A network has P parameters, D inputs, H units in each hidden layer, and M outputs.
    low_start = state + network * P
    middle_start, top_start = low_start + H * (D + 1), low_start + (P - M * (H + 1))
    low = _load(low_start, stride, _cells(H, D, HIDDEN, INPUTS))
    top = _load(top_start, stride, _cells(M, H, OUTPUTS, HIDDEN))
    if TWO_HIDDEN:
        middle = _load(middle_start, stride, _cells(H, H, HIDDEN, HIDDEN))
    total = tl.zeros((EXAMPLES,), tl.float32)
    for batch in range(tl.cdiv(examples, batch_size)):
        count = tl.minimum(batch_size, examples - batch * batch_size)
        low_slopes, top_slopes = tl.zeros_like(low[0]), tl.zeros_like(top[0])
        if TWO_HIDDEN:
            middle_slopes = tl.zeros_like(middle[0])
        for tile in range(tl.cdiv(count, EXAMPLES)):
            n = tile * EXAMPLES + tl.arange(0, EXAMPLES)
            chosen = tl.load(rows + network * examples + batch * batch_size + n, n < count, 0)
            inputs = tl.load(table + chosen[None, :] * D + d, (n < count)[None, :] & (d < D), 0.0)
            inputs = tl.where(d == D, 1.0, inputs)
            targets = (tl.load(classes + chosen, n < count, 0)[None, :] == network * M + m).to(tl.float32)
            lower = _hidden_units(low[0], inputs, H)
            upper = _hidden_units(middle[0], lower, H) if TWO_HIDDEN else lower
            logits = _product(top[0], upper)
            outputs = tl.sigmoid(logits)
            errors = outputs - targets
            if SQUARED_ERROR:
                loss = errors * errors
                errors *= 2 * outputs * (1 - outputs)
            else:
                loss = tl.maximum(logits, 0.0) - logits * targets + tl.log(1 + tl.exp(-tl.abs(logits)))
            real = (n < count)[None, :] & (m < M)
            total += tl.sum(tl.where(real, loss, 0.0), 0)
            errors = tl.where(real, errors / count, 0.0)
            top_slopes = accurate_dot(errors, tl.trans(upper), top_slopes)
            carried = _carried_back(top[0], errors, upper)
            if TWO_HIDDEN:
                middle_slopes = accurate_dot(carried, tl.trans(lower), middle_slopes)
                carried = _carried_back(middle[0], carried, lower)
            low_slopes = accurate_dot(carried, tl.trans(inputs), low_slopes)
        step = steps_taken + batch + 1
        low, top = _adam(low, low_slopes, step, rate), _adam(top, top_slopes, step, rate)
        if TWO_HIDDEN:
            middle = _adam(middle, middle_slopes, step, rate)
    tl.debug_barrier()  # no thread overwrites what another has yet to load
    _store(low_start, stride, _cells(H, D, HIDDEN, INPUTS), low)
    _store(top_start, stride, _cells(M, H, OUTPUTS, HIDDEN), top)
    if TWO_HIDDEN:
        _store(middle_start, stride, _cells(H, H, HIDDEN, HIDDEN), middle)
    tl.store(losses + network, tl.sum(total) / examples)


def train_epoch(
    state: Tensor,
    steps_taken: int,
    widths: list[int],
    table: Tensor,
    classes: Tensor,
    rows: Tensor,
    batch_size: int,
    learning_rate: float,
    squared_error: bool,
) -> Any:
    dim, *hidden, outputs = widths
    alike = len(hidden) in (1, 2) and hidden[0] == hidden[-1]
    if not alike or dim >= MAX_INPUTS or hidden[0] >= MAX_UNITS or outputs > MAX_UNITS:
        return NotImplemented
    (count, examples), size = rows.shape, state.shape[2]
    state, losses = state.clone(memory_format=torch.contiguous_format), state.new_empty(count)
    numbers = count * size, examples, batch_size, steps_taken, float(learning_rate)
    network = {"P": size, "D": dim, "H": hidden[0], "M": outputs, "TWO_HIDDEN": len(hidden) == 2}
    tiles = {
        "INPUTS": dot_tile(dim + 1, MAX_INPUTS),
        "HIDDEN": dot_tile(hidden[0] + 1, MAX_UNITS),
        "OUTPUTS": dot_tile(outputs, MAX_UNITS),
        "EXAMPLES": EXAMPLES,
    }
    data = state, table, classes, rows, losses
    launch(_train_epoch, count, *data, *numbers, SQUARED_ERROR=squared_error, **network, **tiles)
    return state, losses
