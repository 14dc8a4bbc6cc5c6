"""An epoch of back-propagation, network by network, with an example in each lane."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array, exp, log, multiply, scratch, transpose
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.simd import LANES, load, load_first, maximum, prefetch, single, store, where
from spkrec.kernels.cpu.threads import spread


@kernel
def _sigmoid(x: Any) -> Any:
    small = exp(0 - abs(x))
    return where(x > 0, single(1), small) / (1 + small)


@kernel
def _layer(vector: Array, widths: Array, index: int) -> Array:
    """The matrix from layer `index` of units to the next layer, as a view of the packed vector."""
    start = 0
    for before in range(index):
        start += widths[before + 1] * (widths[before] + 1)
    rows, columns = widths[index + 1], widths[index] + 1
    return vector[start : start + rows * columns].reshape(rows, columns)


@kernel
def _gather(table: Array, classes: Array, rows: Array, inputs: Array, labels: Array) -> None:
    """Copy a minibatch of `table` into `inputs`, with a 1 after each row, and its classes into labels[0]."""
    dim = table.shape[1]
    for n in range(len(rows)):
        ahead = rows[min(n + 16, len(rows) - 1)]  # rows come in random order, so the CPU cannot foresee them
        for d in range(0, dim + 15, LANES):
            prefetch(table, ahead, d)
        for d in range(0, dim, LANES):
            store(inputs, n, d, load_first(table, rows[n], d, dim - d))
        inputs[n, dim], labels[0, n] = 1, classes[np.uintp(rows[n])]


@kernel
def _score_outputs(outputs: Array, labels: Array, first_class: int, count: int, squared_error: bool) -> float:
    """Replace logits by the mean loss's gradient, and return the summed loss. labels[1] is scratch."""
    for column in range(0, count, LANES):
        loss = single(0)
        for unit in range(len(outputs)):
            logit = load(outputs, unit, column)
            target = where(abs(load(labels, 0, column) - (first_class + unit)) < 0.5, single(1), 0)
            output = _sigmoid(logit)
            error = output - target
            if squared_error:
                loss += error * error
                error *= 2 * output * (1 - output)
            else:
                loss += maximum(0, logit) - logit * target + log(1 + exp(0 - abs(logit)))
            store(outputs, unit, column, error * (1 / count))
        store(labels, 1, column, loss)
    return labels[1, :count].sum()


@kernel
def _adam(parameters: Array, first: Array, second: Array, gradient: Array, step: int, rate: float) -> None:
    """One update in place, with torch's defaults: β₁ = 0.9, β₂ = 0.999 and ε = 1e-8."""
    size, scale = np.float32(rate / (1 - 0.9**step)), np.float32(1 / (1 - 0.999**step))
    for n in range(len(parameters)):
        first[n] += np.float32(0.1) * (gradient[n] - first[n])
        second[n] += np.float32(0.001) * (gradient[n] * gradient[n] - second[n])
        parameters[n] -= size * first[n] / (np.sqrt(second[n] * scale) + np.float32(1e-8))


@kernel
def _train_epoch(
    networks: Array,
    state: Array,
    steps_taken: int,
    widths: Array,
    table: Array,
    classes: Array,
    rows: Array,
    batch_size: int,
    learning_rate: float,
    squared_error: bool,
    losses: Array,
) -> None:
    depth, room, columns = len(widths) - 1, widths.max() + 1, batch_size + LANES
    # Layer n's units are rows n * room onward, then a row of ones. Going back, errors take their place.
    units, labels = scratch((depth + 1) * room, columns, np.float32), scratch(2, columns, np.float32)
    inputs, hidden = scratch(batch_size, room, np.float32), scratch(batch_size, room, np.float32)
    products, carried = scratch(room, room, np.float32), scratch(room, columns, np.float32)
    gradient = np.empty(state.shape[2], np.float32)
    for network in networks:
        parameters = state[0, network]
        for batch in range((rows.shape[1] + batch_size - 1) // batch_size):
            chosen = rows[network, batch * batch_size : (batch + 1) * batch_size]
            count = len(chosen)
            _gather(table, classes, chosen, inputs, labels)
            transpose(inputs[:count, : widths[0] + 1], units)
            for n in range(depth):
                above = units[(n + 1) * room :]
                multiply(_layer(parameters, widths, n), units[n * room :], above, widths[n] + 1, count)
                if n + 1 < depth:  # the output layer stays as logits
                    for column in range(0, count, LANES):
                        for unit in range(widths[n + 1]):
                            store(above, unit, column, _sigmoid(load(above, unit, column)))
                        store(above, widths[n + 1], column, 1)
            outputs = units[depth * room : depth * room + widths[depth]]
            losses[network] += _score_outputs(outputs, labels, network * len(outputs), count, squared_error)
            for n in range(depth - 1, -1, -1):
                below, errors = units[n * room :], units[(n + 1) * room : (n + 1) * room + widths[n + 1]]
                if n:
                    transpose(below[: widths[n] + 1, :count], hidden)
                multiply(errors, hidden if n else inputs, products, count, widths[n] + 1)
                slopes = _layer(gradient, widths, n)
                for unit in range(widths[n + 1]):
                    for source in range(widths[n] + 1):
                        slopes[unit, source] = products[unit, source]
                if n:
                    multiply(_layer(parameters, widths, n).T, errors, carried, widths[n + 1], count)
                    for column in range(0, count, LANES):
                        for unit in range(widths[n]):
                            output = load(below, unit, column)
                            store(below, unit, column, load(carried, unit, column) * output * (1 - output))
            step = steps_taken + batch + 1
            _adam(parameters, state[1, network], state[2, network], gradient, step, learning_rate)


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
) -> tuple[Tensor, Tensor]:
    state, losses = state.clone(memory_format=torch.contiguous_format), np.zeros(len(rows), np.float32)
    data = np.array(widths), table, classes, rows
    settings = min(batch_size, rows.shape[1]), float(learning_rate), squared_error
    work = rows.numel() * state.shape[2] * 4
    spread(_train_epoch, np.arange(len(rows)), work, state, steps_taken, *data, *settings, losses)
    return state, torch.from_numpy(losses) / rows.shape[1]
