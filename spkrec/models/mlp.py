"""Multilayer perceptrons (Mechhoud 4.5.3.1), on frames or on a GMM's outputs (the thesis's conclusion)."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Buffers, Count, Fraction, Positive
from spkrec.errors import InputError
from spkrec.functional.mixture import Mixture, frame_log_likelihoods
from spkrec.functional.padding import all_pairs, blocks, length_mask, zero_padding
from spkrec.functional.perceptron import logits
from spkrec.models.base import Model
from spkrec.models.perceptrons import Examples, Loss, PerceptronTraining, initial_layers
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.ubm import UBMModel
from spkrec.models.vq import train_codebooks


class MLP(Model):
    """A sigmoid network per speaker, or one with an output per speaker. The score is the mean output."""

    hidden: Count = 16
    layers: Literal[1, 2] = 1  # hidden layers
    single_network: bool = False
    impostors: Literal["codes", "frames"] = "codes"  # what stands for the other speakers
    codes: Count = 32
    balanced: bool = True  # as many impostors as targets; else in their natural proportion
    max_seconds: Positive | None = None  # of speech per speaker
    loss: Loss = "squared_error"
    epochs: Count = 200  # at most
    batch_size: Count = 256
    learning_rate: Positive = 0.01
    held_out: Fraction = 0.1  # the end of each speaker's enrolment speech, which decides when to stop
    patience: Count = 30  # epochs
    seed: int = 0

    joint: ClassVar[bool] = True

    def setup(self) -> None:
        super().setup()
        self.shared = Buffers()  # the hidden layers of a single network

    def inputs(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """What the networks see of frames (B, T, D)."""
        return frames

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        frames, lengths = self.pool(data, self.max_seconds)
        if len(frames) < 2 or lengths.min() < 2 or self.size:
            raise InputError("MLPs learn speakers against each other: enrol two or more, all in one call")
        kept = (lengths * (1 - self.held_out)).long().clamp(min=1)
        training = length_mask(kept, frames.shape[1])
        inputs = self.inputs(frames, lengths)
        mean, spread = inputs[training].mean(0), inputs[training].std(0) + 1e-6
        inputs = (inputs - mean) / spread
        own = rivals = _Pool(inputs, training)
        if self.impostors == "codes" and not self.single_network:
            codebooks = train_codebooks([Batch.of(frames, kept)], "audio", self.codes, driver)
            codes = self.inputs(codebooks, torch.full_like(kept, self.codes))
            rivals = _Pool((codes - mean) / spread, torch.ones_like(codes[..., 0], dtype=torch.bool))
        unseen = _Pool(inputs, length_mask(lengths, frames.shape[1]) & ~training)
        generator = torch.Generator().manual_seed(self.seed)
        count, outputs = (1, len(frames)) if self.single_network else (len(frames), 1)
        layers = initial_layers(count, [len(mean), *[self.hidden] * self.layers, outputs], generator, frames)
        held_out = next(self.examples(unseen, unseen, generator))
        schedule = self.learning_rate, self.epochs, self.batch_size, self.patience
        stage = PerceptronTraining(
            layers, self.examples(own, rivals, generator), held_out, self.loss, *schedule
        )
        driver(stage, data)
        layers = stage.best
        layers[0] = layers[0] / spread  # the first layer absorbs the standardisation
        layers[1] = layers[1] - layers[0] @ mean[:, None]
        if self.single_network:  # the hidden layers are shared; an entry is its output unit
            self.shared.set(**{f"layer{n}": layer for n, layer in enumerate(layers[:-2])})
            layers[-2:] = [layer.transpose(0, 1) for layer in layers[-2:]]
        first = len(layers) - 2 if self.single_network else 0
        self.enrolled.append(**{f"layer{n}": layers[n] for n in range(first, len(layers))})

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        if not len(entries):  # a single network's shared layers were learnt from the entries too
            self.shared.clear()

    def examples(self, own: "_Pool", rivals: "_Pool", generator: torch.Generator) -> Iterator[Examples]:
        """Endless epochs: the examples of every network, in a new random order each time."""
        device, count, total = own.rows.device, len(own.sizes), len(own.rows)
        if self.single_network:
            while True:
                order = torch.randperm(total, generator=generator).to(device, non_blocking=True)
                yield Examples(own.rows, own.classes, order[None])
        pools = [own] if rivals is own else [own, rivals]
        table, classes = torch.cat([p.rows for p in pools]), torch.cat([p.classes for p in pools])
        first_rival, targets = len(table) - len(rivals.rows), max(total // count, 1)
        others = targets if self.balanced else len(rivals.rows) - len(rivals.rows) // count
        rival_counts = len(rivals.rows) - rivals.sizes
        while True:  # the host draws, so that a seed gives the same examples on every device
            shares = torch.rand(count, targets + others, generator=generator, dtype=torch.float64)
            mine, theirs = shares.to(device, non_blocking=True).split([targets, others], 1)
            mine, theirs = own.starts + (mine * own.sizes).long(), (theirs * rival_counts).long()
            theirs = first_rival + theirs + rivals.sizes * (theirs >= rivals.starts)  # steps over its own
            order = torch.randperm(targets + others, generator=generator).to(device, non_blocking=True)
            yield Examples(table, classes, torch.cat([mine, theirs], 1)[:, order])

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        frames, lengths, _ = self.read(batch)
        inputs, entries = self.inputs(frames, lengths), self.enrolled.tensors()
        layers = {**self.shared.tensors(), **entries}
        if self.single_network:  # one pass gives every output
            layers |= {name: layer.transpose(0, 1) for name, layer in entries.items()}
            listed = all_pairs(len(frames), 1, frames.device)
        else:
            listed = pairs
        stack = [layers[f"layer{n}"] for n in range(2 * self.layers + 2)]
        totals = frames.new_zeros(len(listed), stack[-1].shape[1], dtype=torch.float64)
        for rows, spans in blocks(len(listed), frames.shape[1], self.hidden + totals.shape[1], frames):
            recordings, networks = listed[rows].unbind(1)
            for span in spans:
                outputs = logits([layer[networks] for layer in stack], inputs[recordings, span]).sigmoid()
                outputs = zero_padding(outputs.mT, lengths[recordings] - span.start)
                totals[rows] += outputs.sum(1, dtype=torch.float64)
        totals = totals[pairs[:, 0], pairs[:, 1]] if self.single_network else totals[:, 0]
        return Scores.of(totals / lengths[pairs[:, 0]])


class _Pool:
    """The chosen rows of values (classes, T, D), class after class."""

    def __init__(self, values: Tensor, chosen: Tensor) -> None:
        self.rows, self.classes = values[chosen], chosen.nonzero()[:, 0]
        self.sizes = chosen.sum(1, keepdim=True)
        self.starts = self.sizes.cumsum(0) - self.sizes


class GMMMLP(MLP, UBMModel):
    """The hybrid: the networks see each frame's log posteriors under a background mixture."""

    components: Count = 64
    impostors: Literal["codes", "frames"] = "frames"

    def training_spec(self) -> dict[str, Any]:
        networks = {field.name for field in fields(MLP)} - {"stream"}  # type: ignore[arg-type]
        return {name: value for name, value in super().training_spec().items() if name not in networks}

    def inputs(self, frames: Tensor, lengths: Tensor) -> Tensor:
        ubm = self.ubm
        singles = Mixture(ubm.weights[:, None], ubm.means[:, None], ubm.variances[:, None])
        listed = all_pairs(len(frames), 1, frames.device)
        return F.log_softmax(frame_log_likelihoods(frames, lengths, singles[None], listed), 2)
