"""Many small networks stacked into one batched computation, and their training."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Recordings
from spkrec.models.stages import GradientStage

Loss = Literal["squared_error", "cross_entropy"]


def initial_layers(count: int, widths: list[int], generator: torch.Generator, like: Tensor) -> list[Tensor]:
    """Weights (count, out, in) and biases (count, out, 1) in turn, by Glorot's rule."""
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        weights = torch.randn(count, outputs, inputs, generator=generator) * (2 / (inputs + outputs)) ** 0.5
        layers += [weights.to(like), like.new_zeros(count, outputs, 1)]
    return layers


def logits(layers: list[Tensor], inputs: Tensor) -> Tensor:
    """Inputs (count, N, D) through each one's network of sigmoid units -> (count, outputs, N)."""
    activity = inputs.mT
    for index, (weights, biases) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        activity = torch.baddbmm(biases, weights, activity.sigmoid() if index else activity)
    return activity


@dataclass(frozen=True)
class Examples:
    """Which rows of `table` each network learns from. Row classes make the targets."""

    table: Tensor  # (rows, D)
    classes: Tensor  # (rows,)
    rows: Tensor  # (count, N)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        flat = rows.flatten()
        return self.table.index_select(0, flat).unflatten(0, rows.shape), self.classes[flat].view_as(rows)


class PerceptronTraining(GradientStage):
    """Back-propagation. Each network keeps the weights of its own best epoch on the held-out examples.

    With one output, network n learns class n against the rest; otherwise output n does.
    """

    name = "backpropagation"

    def __init__(
        self,
        layers: list[Tensor],
        draw: "Iterator[Examples]",
        held_out: Examples,
        loss: Loss,
        learning_rate: float,
        epochs: int,
        batch_size: int,
        patience: int,
    ) -> None:
        self.layers = [layer.clone().requires_grad_() for layer in layers]
        super().__init__(self.layers, learning_rate, epochs)
        self.draw, self.held_out, self.loss = draw, held_out, loss
        self.batch_size, self.patience = batch_size, patience
        self.best, self.best_loss = layers, torch.full_like(layers[0][:, 0, 0], torch.inf)
        self.stale = torch.zeros_like(self.best_loss)
        count, outputs = layers[-1].shape[:2]
        self.own_class = torch.arange(count * outputs, device=layers[0].device).view(count, outputs, 1)

    def errors(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """(count,): each network's mean loss."""
        outputs = logits(self.layers, inputs)
        targets = (classes[:, None] == self.own_class).to(outputs.dtype)
        if self.loss == "squared_error":
            return (outputs.sigmoid() - targets).square().sum(1).mean(1)
        return F.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum(1).mean(1)

    def losses(self, data: Recordings) -> Iterator[Tensor]:
        examples = next(self.draw)
        for rows in examples.rows.split(self.batch_size, 1):
            yield self.errors(*examples.take(rows)).mean()

    def finish_epoch(self) -> dict[str, Tensor]:
        loss = self.errors(*self.held_out.take(self.held_out.rows))
        better = (loss < self.best_loss) & (self.stale < self.patience)
        self.best = [
            new.where(better[:, None, None], old) for new, old in zip(self.layers, self.best, strict=True)
        ]
        self.best_loss, self.stale = loss.where(better, self.best_loss), (self.stale + 1) * ~better
        self.done = self.done or bool((self.stale >= self.patience).all())
        return {"held_out_loss": loss.mean()}
