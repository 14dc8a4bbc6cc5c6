"""Stacks of small sigmoid networks (Mechhoud 3.4.7), and an epoch of their training.

For training, a network's parameters are one vector: each layer's (outputs, inputs + 1) matrix in turn, with
the biases in its last column.
"""

import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adam import adam

from spkrec.functional.padding import chunks
from spkrec.kernels import primitive

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
_through_sigmoid = torch.ops.aten.sigmoid_backward  # (errors, y) -> errors * y * (1 - y)


def logits(layers: list[Tensor], inputs: Tensor) -> Tensor:
    """Run `count` networks, each on its own inputs (count, N, D) -> outputs before the sigmoid (count, M, N).

    `layers` alternates weights (count, out, in) and biases (count, out, 1).
    """
    activity = inputs.mT
    for index, (weights, biases) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        activity = torch.baddbmm(biases, weights, activity.sigmoid() if index else activity)
    return activity


def pack(layers: list[Tensor]) -> Tensor:
    """Layers as `logits` takes them, weights and biases alternating -> parameters (count, P)."""
    return torch.cat(
        [torch.cat(pair, 2).flatten(1) for pair in zip(layers[::2], layers[1::2], strict=True)], 1
    )


def _matrices(parameters: Tensor, widths: list[int]) -> list[Tensor]:
    """Views (count, outputs, inputs + 1) of each layer."""
    shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(widths)]
    parts = parameters.split([rows * columns for rows, columns in shapes], 1)
    return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]


def unpack(parameters: Tensor, widths: list[int]) -> list[Tensor]:
    """The inverse of `pack`. `widths` are the numbers of inputs and of units in each layer."""
    return [
        layer for matrix in _matrices(parameters, widths) for layer in (matrix[..., :-1], matrix[..., -1:])
    ]


def _targets(classes: Tensor, outputs: int, dtype: torch.dtype) -> Tensor:
    """Classes (count, N) -> (count, outputs, N): output m of network n is one for class n * outputs + m."""
    own_class = torch.arange(len(classes) * outputs, device=classes.device).view(len(classes), outputs, 1)
    return (classes[:, None] == own_class).to(dtype)


def _losses(outputs: Tensor, targets: Tensor, squared_error: bool) -> Tensor:
    if squared_error:
        return (outputs.sigmoid() - targets).square().sum((1, 2))
    return F.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum((1, 2))


def summed_losses(
    parameters: Tensor, widths: list[int], inputs: Tensor, classes: Tensor, squared_error: bool
) -> Tensor:
    """Each network's loss (count,) over its inputs (count, N, D) of classes (count, N)."""
    outputs = logits(unpack(parameters, widths), inputs)
    return _losses(outputs, _targets(classes, widths[-1], inputs.dtype), squared_error)


class _Backpropagation:
    """Writes the mean loss's gradient into `gradient` (count, P), in a third of autograd's operations."""

    def __init__(self, parameters: Tensor, widths: list[int], squared_error: bool) -> None:
        self.gradient, self.squared_error = torch.empty_like(parameters), squared_error
        self.matrices, self.slopes = _matrices(parameters, widths), _matrices(self.gradient, widths)
        self.backwards = [matrix[..., :-1].mT for matrix in self.matrices[1:]]

    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Inputs (count, D + 1, N) end in a row of ones, for the biases. Returns logits, like `targets`."""
        hidden, extended = [], [inputs]
        for matrix in self.matrices[:-1]:
            hidden.append(matrix.bmm(extended[-1]).sigmoid_())
            extended.append(F.pad(hidden[-1], (0, 0, 0, 1), value=1.0))
        found = self.matrices[-1].bmm(extended[-1])
        outputs = found.sigmoid()
        errors, scale = outputs - targets, 1 / inputs.shape[2]
        if self.squared_error:
            errors, scale = _through_sigmoid(errors, outputs), 2 * scale
        for n in reversed(range(len(self.matrices))):
            self.slopes[n].baddbmm_(errors, extended[n].mT, beta=0, alpha=scale)
            if n:
                errors = _through_sigmoid(self.backwards[n - 1].bmm(errors), hidden[n - 1])
        return found


@primitive(triton=True)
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
    """Train every network for an epoch, by Adam with torch's defaults.

    `state` (3, count, P) holds the parameters and Adam's two moments after `steps_taken` updates. Network n
    learns from table[rows[n]] in that order, for table (R, D), classes (R,) and rows (count, N).
    Returns the new state and each network's mean loss (count,).
    """
    state = state.detach().clone(memory_format=torch.contiguous_format)
    (parameters, first, second), step = state.unbind(), state.new_full((), steps_taken, dtype=torch.float32)
    backpropagate, totals = _Backpropagation(parameters, widths, squared_error), state.new_zeros(len(rows))
    # In the order of torch's functional `adam`. The empty list is for AMSGrad.
    tensors: Any = [parameters], [backpropagate.gradient], [first], [second], [], [step]
    cost = len(rows) * batch_size * (widths[0] + widths[-1])
    for part in chunks(math.ceil(rows.shape[1] / batch_size), cost, state):  # slices of minibatches
        chosen, found = rows[:, part.start * batch_size : part.stop * batch_size], []
        inputs = F.pad(table[chosen].detach(), (0, 1), value=1.0).mT
        targets = _targets(classes[chosen], widths[-1], state.dtype)
        for minibatch in zip(inputs.split(batch_size, 2), targets.split(batch_size, 2), strict=True):
            found.append(backpropagate(*minibatch))
            adam(*tensors, lr=learning_rate, **ADAM)
        totals += _losses(torch.cat(found, 2), targets, squared_error)
    return state, totals / rows.shape[1]
