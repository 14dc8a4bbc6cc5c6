"""Multilayer perceptrons (Mechhoud 4.5.3.1), on frames or on a GMM's outputs (the thesis's conclusion)."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.buffers import Buffers
from spkrec.component import Count, Fraction, Positive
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

    hidden: Count = 16  # units in each hidden layer
    layers: Literal[1, 2] = 1  # hidden layers
    single_network: bool = False
    impostors: Literal["codes", "frames"] = "codes"  # the other speakers' codewords, or their frames
    codes: Count = 32  # VQ codewords per speaker, where they are the impostors
    balanced: bool = True  # as many impostors as targets; else in their natural proportion
    max_seconds: Positive | None = None  # of speech per speaker
    loss: Loss = "squared_error"
    epochs: Count = 200  # at most
    batch_size: Count = 256
    learning_rate: Positive = 0.01
    held_out: Fraction = 0.1  # the end of each speaker's enrolment speech, which decides when to stop
    patience: Count = 30  # epochs without a better held-out loss, after which a network stops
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
        own = rivals = _RowsByClass(inputs, training)
        if self.impostors == "codes" and not self.single_network:
            codebooks = train_codebooks([Batch.of(frames, kept)], "audio", self.codes, driver)
            codes = self.inputs(codebooks, torch.full_like(kept, self.codes))
            rivals = _RowsByClass((codes - mean) / spread, torch.ones_like(codes[..., 0], dtype=torch.bool))
        unseen = _RowsByClass(inputs, length_mask(lengths, frames.shape[1]) & ~training)
        generator = torch.Generator().manual_seed(self.seed)
        count, outputs = (1, len(frames)) if self.single_network else (len(frames), 1)
        layers = initial_layers(count, [len(mean), *[self.hidden] * self.layers, outputs], generator, frames)
        held_out = next(self.examples(unseen, unseen, generator))
        stage = PerceptronTraining(
            layers,
            self.examples(own, rivals, generator),
            held_out,
            self.loss,
            self.learning_rate,
            self.epochs,
            self.batch_size,
            self.patience,
        )
        driver(stage, data)
        layers = stage.best
        layers[0] = layers[0] / spread  # the first layer absorbs the standardisation
        layers[1] = layers[1] - layers[0] @ mean[:, None]
        self._store(layers)

    def _store(self, layers: list[Tensor]) -> None:
        """Store the trained weights and biases, which alternate in `layers`."""
        named = [(f"layer{n}", layer) for n, layer in enumerate(layers)]
        if self.single_network:  # the hidden layers are shared, and an entry's row is its output unit
            self.shared.set(**dict(named[:-2]))
            named = [(name, layer.transpose(0, 1)) for name, layer in named[-2:]]
        self.enrolled.append(**dict(named))

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        if not len(entries):  # a single network's shared layers were learnt from the entries too
            self.shared.clear()

    def examples(
        self, own: "_RowsByClass", rivals: "_RowsByClass", generator: torch.Generator
    ) -> Iterator[Examples]:
        """Yield epoch after epoch of examples, each in a new random order.

        A speaker's network draws its targets from that speaker's rows of `own`, and its impostors from the
        other speakers' rows of `rivals`. A single network takes every row of `own`.
        """
        device, count, total = own.rows.device, len(own.sizes), len(own.rows)
        if self.single_network:
            while True:
                order = torch.randperm(total, generator=generator).to(device, non_blocking=True)
                yield Examples(own.rows, own.classes, order[None])
        sources = [own] if rivals is own else [own, rivals]
        table, classes = torch.cat([s.rows for s in sources]), torch.cat([s.classes for s in sources])
        first_rival, targets = len(table) - len(rivals.rows), max(total // count, 1)
        others = targets if self.balanced else len(rivals.rows) - len(rivals.rows) // count
        rival_counts = len(rivals.rows) - rivals.sizes
        while True:  # the host draws, so that a seed gives the same examples on every device
            shares = torch.rand(count, targets + others, generator=generator, dtype=torch.float64)
            mine, theirs = shares.to(device, non_blocking=True).split([targets, others], 1)
            mine = own.starts + (mine * own.sizes).long()
            theirs = (theirs * rival_counts).long()
            past_own_rows = theirs >= rivals.starts  # these skip the speaker's own rows among the rivals
            theirs = first_rival + theirs + rivals.sizes * past_own_rows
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


class _RowsByClass:
    """The rows of values (classes, T, D) where chosen (classes, T) is true, as one table in class order."""

    def __init__(self, values: Tensor, chosen: Tensor) -> None:
        self.rows, self.classes = values[chosen], chosen.nonzero()[:, 0]
        self.sizes = chosen.sum(1, keepdim=True)
        self.starts = self.sizes.cumsum(0) - self.sizes


class GMMMLP(MLP, UBMModel):
    """The hybrid: the networks see each frame's log posteriors under a background mixture."""

    components: Count = 64
    impostors: Literal["codes", "frames"] = "frames"

    def training_spec(self) -> dict[str, Any]:
        """The networks are trained at enrolment, so their settings do not decide the background."""
        networks = {field.name for field in fields(MLP)} - {"stream"}  # type: ignore[arg-type]
        return {name: value for name, value in super().training_spec().items() if name not in networks}

    def inputs(self, frames: Tensor, lengths: Tensor) -> Tensor:
        ubm = self.ubm
        singles = Mixture(ubm.weights[:, None], ubm.means[:, None], ubm.variances[:, None])
        listed = all_pairs(len(frames), 1, frames.device)
        return F.log_softmax(frame_log_likelihoods(frames, lengths, singles[None], listed), 2)
