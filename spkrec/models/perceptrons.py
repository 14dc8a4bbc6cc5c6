"""Many small networks stacked into one batched computation, and their training."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from spkrec.batch import Recordings
from spkrec.functional.perceptron import pack, summed_losses, train_epoch, unpack
from spkrec.models.stages import Stage

Loss = Literal["squared_error", "cross_entropy"]


def initial_layers(count: int, widths: list[int], generator: torch.Generator, like: Tensor) -> list[Tensor]:
    """Weights (count, out, in) and biases (count, out, 1) in turn, by Glorot's rule."""
    layers: list[Tensor] = []
    for inputs, outputs in itertools.pairwise(widths):
        weights = torch.randn(count, outputs, inputs, generator=generator) * (2 / (inputs + outputs)) ** 0.5
        # Make up for the sigmoid's slope of 1/4 and mean of 1/2, or training starts on a plateau.
        weights = 4 * weights.to(like)
        mean_input = 0.5 if layers else 0.0  # the first layer's inputs are standardised
        layers += [weights, -weights.sum(2, keepdim=True) * mean_input]
    layers[-1] -= math.log(max(widths[-1] - 1, 1))  # each of several outputs starts at its prior
    return layers


@dataclass(frozen=True)
class Examples:
    """Which rows of `table` each network learns from, in order. A row's class decides its targets."""

    table: Tensor  # (rows, D)
    classes: Tensor  # (rows,)
    rows: Tensor  # (count, N)


class PerceptronTraining(Stage):
    """Back-propagation, one epoch per step. Each network keeps the weights with its lowest held-out loss.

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
        self.widths = [layers[0].shape[2], *(weights.shape[1] for weights in layers[::2])]
        self.draw, self.held_out, self.loss = draw, held_out, loss
        self.learning_rate, self.steps = learning_rate, epochs
        self.batch_size, self.patience = batch_size, patience
        self.best_parameters = parameters = pack(layers)
        self.adam = torch.stack([parameters, 0 * parameters, 0 * parameters])  # with Adam's two moments
        self.best_loss = torch.full_like(parameters[:, 0], torch.inf)
        self.stale = torch.zeros_like(self.best_loss)  # each network's epochs since its best loss
        self.epoch = self.updates = 0
        self.earliest_stop = patience  # the first epoch at which every network may have run out of patience
        self.optimizer: Optimizer | None = None  # in place of the Adam that `train_epoch` has built in
        self.scheduler: Any = None

    def use_optimizer(
        self, optimizer: Callable[..., Optimizer] | None, scheduler: Callable[..., Any] | None
    ) -> None:
        self.parameters = nn.Parameter(self.adam[0])  # shares memory, so the optimiser updates `adam[0]`
        self.optimizer = (
            optimizer([self.parameters])
            if optimizer
            else torch.optim.Adam([self.parameters], self.learning_rate)
        )
        self.scheduler = scheduler(self.optimizer) if scheduler else None

    @torch.enable_grad()
    def _descend(self, examples: Examples, optimizer: Optimizer) -> Tensor:
        """An epoch under any optimiser. Returns each network's mean loss."""
        totals = torch.zeros_like(self.best_loss)
        for rows in examples.rows.split(self.batch_size, 1):
            losses = summed_losses(
                self.parameters,
                self.widths,
                examples.table[rows],
                examples.classes[rows],
                self.loss == "squared_error",
            )
            optimizer.zero_grad()
            (losses.sum() / rows.shape[1]).backward()
            optimizer.step()
            totals += losses.detach()
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(float(totals.sum()))
        elif self.scheduler:
            self.scheduler.step()
        return totals / examples.rows.shape[1]

    @property
    def best(self) -> list[Tensor]:
        return unpack(self.best_parameters, self.widths)

    def run(self, examples: Examples, learning_rate: float) -> tuple[Tensor, Tensor]:
        """An epoch under the built-in Adam. Returns a new value for `adam`, and each network's mean loss."""
        data = examples.table, examples.classes, examples.rows
        settings = self.batch_size, learning_rate, self.loss == "squared_error"
        return train_epoch(self.adam, self.updates, self.widths, *data, *settings)

    def step(self, data: Recordings) -> dict[str, Tensor]:
        examples = next(self.draw)
        if self.optimizer:
            training_loss = self._descend(examples, self.optimizer)
        else:
            self.adam, training_loss = self.run(examples, self.learning_rate)
        self.updates += math.ceil(examples.rows.shape[1] / self.batch_size)
        self.epoch += 1
        _, loss = self.run(self.held_out, learning_rate=0)  # only measures the loss
        better = (loss < self.best_loss) & (self.stale < self.patience)
        self.best_parameters = self.adam[0].where(better[:, None], self.best_parameters)
        self.best_loss = loss.where(better, self.best_loss)
        self.stale = torch.where(better, 0, self.stale + 1)
        if self.epoch >= self.earliest_stop:  # reading a value waits for a GPU, so it is done only then
            self.earliest_stop = self.epoch + self.patience - int(self.stale.min())
        self.done = self.epoch >= min(self.steps, self.earliest_stop)
        return {"loss": training_loss.mean(), "held_out_loss": loss.mean()}
