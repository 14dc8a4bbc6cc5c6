"""A GMM-HMM per speaker (Mechhoud 3.2.1)."""

import functools
import operator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Count, Fraction
from spkrec.functional import decoding
from spkrec.functional.em import growth_schedule, maximize, split_components
from spkrec.functional.mixture import Mixture, Statistics, frame_log_likelihoods, gather_statistics
from spkrec.functional.padding import chunks
from spkrec.models.base import Model, count_labels
from spkrec.models.mixtures import EMPTY_BELOW, load_mixture, train_mixtures
from spkrec.models.stages import Driver, StatisticsStage, plain_loop

INITIAL_ITERATIONS = 4  # of EM, for the mixture that the states start from


@dataclass(frozen=True)
class Alignment:
    """The statistics that one pass of alignment gathers."""

    states: Statistics  # (entries * S,)
    arcs: Tensor  # (entries, S, S)
    scores: Tensor  # summed over the recordings that have a path

    def __add__(self, other: "Alignment") -> "Alignment":
        return Alignment(self.states + other.states, self.arcs + other.arcs, self.scores + other.scores)


class Topology(NamedTuple):
    arcs: Tensor  # (S, S): 1 where an arc is allowed, else 0
    start: Tensor  # (S,), log scores
    end: Tensor  # (S,), log scores


class Trellis(NamedTuple):
    """The arguments of the functions in `decoding`, in their order, for P pairs."""

    emissions: Tensor  # (P, T, S)
    transitions: Tensor  # (entries, S, S)
    lengths: Tensor  # (P,)
    conditions: Tensor  # (P, T): the pair's entry at every frame, which picks that entry's transitions
    start: Tensor
    end: Tensor


class HMM(Model):
    """All speakers' HMMs train at once. The score is the log-likelihood per frame."""

    states: Count = 4
    components: Count = 4  # per state
    topology: Literal["ergodic", "left_to_right"] = "ergodic"
    training_method: Literal["baum_welch", "viterbi"] = "baum_welch"
    scoring: Literal["forward", "viterbi"] = "forward"
    iterations: Count = 6  # once the states have all their components
    variance_floor: Fraction = 0.05  # of the state's overall variance

    def structure(self, like: Tensor) -> Topology:
        """The topology as tensors, on the device and in the dtype of `like`."""
        arcs, start, end = (part.to(like) for part in decoding.left_to_right(self.states, device=like.device))
        if self.topology == "left_to_right":
            return Topology(arcs, start, end)
        uniform = torch.full_like(start, 1 / self.states).log()
        return Topology(torch.ones_like(arcs), uniform, torch.zeros_like(end))

    def trellis(self, batch: Batch, mixtures: Mixture, transitions: Tensor, pairs: Tensor) -> Trellis:
        """What decoding pairs (P, 2) needs, from mixtures (entries, S) and probabilities (entries, S, S)."""
        frames, lengths, _ = self.read(batch)
        emissions = frame_log_likelihoods(frames, lengths, mixtures, pairs)
        conditions = pairs[:, 1:].expand(-1, frames.shape[1])
        _, start, end = self.structure(frames)
        return Trellis(emissions, transitions.log(), lengths[pairs[:, 0]], conditions, start, end)

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        count = count_labels(data)
        # Ergodic states start as the components of a mixture. Left-to-right states all start as one Gaussian,
        # and the first pass of training gives each an equal segment of every take.
        size = self.states if self.topology == "ergodic" else 1
        start = train_mixtures(
            data, self.stream, size, INITIAL_ITERATIONS, driver, count, floor=self.variance_floor
        )
        means, variances = (
            part.expand(-1, self.states, -1)[:, :, None] for part in (start.means, start.variances)
        )
        stage = HMMTraining(self, Mixture(torch.ones_like(means[..., 0]), means, variances))
        driver(stage, data)
        self.enrolled.append(transitions=stage.transitions, **vars(stage.mixtures))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        (frames, lengths, _), totals = self.read(batch), []
        mixtures, transitions = load_mixture(self.enrolled), self.enrolled["transitions"]
        for part in chunks(len(pairs), frames.shape[1] * self.states, frames, scale=4):
            trellis = self.trellis(batch, mixtures, transitions, pairs[part])
            if self.scoring == "forward":
                totals.append(decoding.forward_scores(*trellis))
            else:
                totals.append(decoding.viterbi(*trellis)[0])
        return Scores.of(torch.cat(totals) / lengths[pairs[:, 0]])


class HMMTraining(StatisticsStage):
    """Alternates alignment and re-estimation, while the states' mixtures grow by splitting."""

    name = "hmm"

    def __init__(self, model: HMM, mixtures: Mixture) -> None:
        self.model, self.mixtures = model, mixtures  # (entries, S, K)
        self.schedule = growth_schedule(model.components, model.iterations, between_splits=2)
        self.steps, self.position = len(self.schedule), 0
        self.allowed = model.structure(mixtures.means).arcs
        self.transitions = F.normalize(self.allowed, p=1).expand(len(mixtures.means), -1, -1)

    @property
    def grown(self) -> bool:
        return self.mixtures.weights.shape[2] == self.model.components

    def align(self, batch: Batch) -> decoding.Posteriors:
        """Align each recording to its own entry's HMM. A single path gives posteriors of 0 and 1."""
        rows = torch.arange(len(batch), device=batch.labels.device)
        model, pairs = self.model, torch.stack([rows, batch.labels], 1)
        trellis = model.trellis(batch, self.mixtures, self.transitions, pairs)
        if self.position == 0 and model.topology == "left_to_right":
            paths = decoding.equal_segments(trellis.lengths, trellis.emissions.shape[1], model.states)
            scores = trellis.emissions[..., 0].sum(1)  # the states are still all alike
        elif model.training_method == "viterbi":
            scores, paths = decoding.viterbi(*trellis)
        else:
            return decoding.forward_backward(*trellis)
        arcs = decoding.path_arcs(paths, trellis.conditions, len(self.transitions), model.states)
        return decoding.Posteriors(scores, decoding.path_occupancy(paths, model.states), arcs)

    def gather(self, batch: Batch) -> Alignment:
        (frames, lengths, _), states = self.model.read(batch), self.model.states
        scores, occupancy, arcs = self.align(batch)
        mixtures = self.mixtures.flatten()
        slots = batch.labels * states + torch.arange(states, device=frames.device)[:, None]  # (S, B)
        weights = occupancy.movedim(2, 0)

        def gather_states(part: slice) -> Statistics:
            """Each recording is repeated for each of these states, weighted by its presence there."""
            copies, sizes = (x.expand(len(slots[part]), *x.shape).flatten(0, 1) for x in (frames, lengths))
            presence = weights[part].flatten(0, 1)
            return gather_statistics(
                copies, sizes, mixtures, slots[part].flatten(), len(mixtures.means), presence
            )

        parts = map(gather_states, chunks(states, frames.numel(), frames))
        return Alignment(functools.reduce(operator.add, parts), arcs, scores.nan_to_num(neginf=0).sum())

    def update(self, statistics: Alignment) -> dict[str, Tensor]:
        mixtures = maximize(statistics.states, self.mixtures.flatten(), self.model.variance_floor)
        self.position += 1
        self.done = self.position == self.steps
        if not self.done:
            empty = statistics.states.counts < EMPTY_BELOW
            mixtures = split_components(mixtures, empty, self.schedule[self.position])
        self.mixtures = Mixture(
            *(part.unflatten(0, (-1, self.model.states)) for part in vars(mixtures).values())
        )
        # A tenth of a count keeps every allowed arc possible. Forbidden arcs are zeroed, since equal
        # segments of a short take may skip states.
        self.transitions = F.normalize((statistics.arcs.to(self.allowed) + 0.1) * self.allowed, p=1, dim=2)
        return {"log_likelihood": statistics.scores / statistics.states.counts.sum()}
