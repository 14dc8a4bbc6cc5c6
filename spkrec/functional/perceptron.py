"""Stacks of small sigmoid networks (Mechhoud 3.4.7), and an epoch of their training.

For training, a network's parameters are one vector: each layer's (outputs, inputs + 1) matrix in turn, with
the biases in its last column.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.kernels import primitive


def logits(layers: list[Tensor], inputs: Tensor) -> Tensor:
    """Inputs (count, N, D) through weights (count, out, in) and biases (count, out, 1) -> (count, out, N)."""
    activity = inputs.mT
    for index, (weights, biases) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        activity = torch.baddbmm(biases, weights, activity.sigmoid() if index else activity)
    return activity


def pack(layers: list[Tensor]) -> Tensor:
    """Weights and biases in turn -> parameters (count, P)."""
    return torch.cat(
        [torch.cat(pair, 2).flatten(1) for pair in zip(layers[::2], layers[1::2], strict=True)], 1
    )


def unpack(parameters: Tensor, widths: list[int]) -> list[Tensor]:
    shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(widths)]
    parts = parameters.split([rows * columns for rows, columns in shapes], 1)
    matrices = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
    return [layer for matrix in matrices for layer in (matrix[..., :-1], matrix[..., -1:])]


def summed_losses(
    parameters: Tensor, widths: list[int], inputs: Tensor, classes: Tensor, squared_error: bool
) -> Tensor:
    """Each network's loss (count,) over its inputs (count, N, D) of classes (count, N).

    Output m of network n should be one where the class is n * outputs + m.
    """
    own_class = torch.arange(len(inputs) * widths[-1], device=inputs.device).view(len(inputs), -1, 1)
    outputs, targets = (
        logits(unpack(parameters, widths), inputs),
        (classes[:, None] == own_class).to(inputs.dtype),
    )
    if squared_error:
        return (outputs.sigmoid() - targets).square().sum((1, 2))
    return F.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum((1, 2))


@primitive()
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
    """Adam, with torch's defaults, on state (3, count, P): the parameters and their two moments.

    Network n learns from table[rows[n]] in that order. Returns the new state and each network's mean loss.
    """
    parameters, first, second = state.detach().unbind()
    totals = state.new_zeros(len(rows))
    for step, chosen in enumerate(rows.split(batch_size, 1), steps_taken + 1):
        with torch.enable_grad():
            losses = summed_losses(
                parameters.requires_grad_(), widths, table[chosen].detach(), classes[chosen], squared_error
            )
            (gradient,) = torch.autograd.grad(losses.sum() / chosen.shape[1], parameters)
        first, second = first.lerp(gradient, 0.1), second.lerp(gradient.square(), 0.001)
        change = first / (1 - 0.9**step) / ((second / (1 - 0.999**step)).sqrt() + 1e-8)
        parameters, totals = parameters.detach() - learning_rate * change, totals + losses.detach()
    return torch.stack([parameters, first, second]), totals / rows.shape[1]
