"""Batched HMM decoding, with a transition table chosen per frame (Larcher, chapter 3).

All scores are logs, and -inf forbids an arc, a start or an end. The shared arguments are:

    emissions    (B, T, S)
    transitions  (S, S), or (V, S, S) with conditions; [from, to]
    lengths      (B,), all T by default
    conditions   (B, T) integers: conditions[b, t] picks the table that leads into frame t
    start, end   (S,) or (B, S); by default a path starts and ends anywhere at no cost
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import (
    check_range,
    chunks,
    full_lengths,
    length_mask,
    take_frames,
    zero_padding,
)
from spkrec.kernels import primitive, uncompiled

NEVER = -torch.inf
MAX_SCANNED_STATES = 8  # with S states, `_scan` needs S times the arithmetic of a loop over frames


class Posteriors(NamedTuple):
    scores: Tensor  # (B,) log-likelihoods
    states: Tensor  # (B, T, S), the probability of each state at each frame
    arcs: Tensor  # (V, S, S), how often each arc of each table is expected to be taken


def _logsumexp(values: Tensor, dim: int) -> Tensor:
    """torch.logsumexp, with zero gradients in place of NaN where everything is -inf."""
    if not values.requires_grad:
        return values.logsumexp(dim)
    possible = (values != NEVER).any(dim, keepdim=True)
    return values.where(possible, 0).logsumexp(dim).where(possible.squeeze(dim), NEVER)


@primitive(triton=True)
def best_paths(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    """Viterbi in float64, on arguments from `_prepare`: the best scores (B,) and their paths (B, T)."""
    running = length_mask(lengths, emissions.shape[1])
    emissions = zero_padding(emissions, lengths)
    scores, pointers = start + emissions[:, 0], []
    for t in range(1, emissions.shape[1]):
        best, sources = (scores[:, :, None] + transitions[conditions[:, t]]).max(1)
        scores = (best + emissions[:, t]).where(running[:, t, None], scores)
        pointers.append(sources.short())
    totals, state = (scores + end).max(1)
    totals = totals.where((lengths > 0) & (totals != NEVER), NEVER)  # without a path, the gradient is zero
    path = [state]
    for t in range(emissions.shape[1] - 1, 0, -1):
        state = pointers[t - 1].gather(1, state[:, None])[:, 0].long().where(running[:, t], state)
        path.append(state)
    return totals, torch.stack(path[::-1], 1).where(running & (totals > NEVER)[:, None], -1)


def _scan(first: Tensor, steps: Tensor) -> Tensor:
    """The forward recursion in log N rounds: first scores (B, S) and steps (B, N, S, S) -> (B, N + 1, S).

    Steps are joined in pairs, which gives the even frames. Each odd frame is one step after an even one.
    """
    if not steps.shape[1]:
        return first[:, None]
    leading, following = steps[:, 0::2], steps[:, 1::2]
    even = _scan(first, _logsumexp(leading[:, : following.shape[1], :, :, None] + following[:, :, None], 3))
    lattice = even.new_empty(len(first), steps.shape[1] + 1, first.shape[1])
    lattice[:, 0::2] = even
    lattice[:, 1::2] = _logsumexp(even[:, : leading.shape[1], :, None] + leading, 2)
    return lattice


@primitive(triton=True)
def forward_lattice(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, conditions: Tensor, start: Tensor
) -> Tensor:
    """Float64 (B, T, S): the log probability of the frames up to t, ending in each state; -inf in padding."""
    emissions = zero_padding(emissions, lengths)
    (batch, frames, states), first = emissions.shape, start + emissions[:, 0]
    if emissions.is_cuda and states <= MAX_SCANNED_STATES:  # on a card, launches cost more than arithmetic
        parts = [
            _scan(first[rows], transitions[conditions[rows, 1:]] + emissions[rows, 1:, None])
            for rows in chunks(batch, frames * states**3, emissions)
        ]
        lattice = torch.cat(parts)
    else:
        scores = [first]
        for t in range(1, frames):
            scores.append(
                _logsumexp(scores[-1][..., None] + transitions[conditions[:, t]], 1) + emissions[:, t]
            )
        lattice = torch.stack(scores, 1)
    return lattice.where(length_mask(lengths, frames)[..., None], NEVER)


def _prepare(
    emissions: Tensor,
    transitions: Tensor,
    lengths: Tensor | None,
    conditions: Tensor | None,
    start: Tensor | None,
    end: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Check the arguments and fill in the defaults, in the order that the primitives take them."""
    if emissions.ndim != 3 or not emissions.shape[1] or transitions.shape[-2:] != emissions.shape[2:] * 2:
        shapes = f"{tuple(emissions.shape)} and {tuple(transitions.shape)}"
        raise ValueError(f"expected emissions (B, T, S) and transitions (S, S) or (V, S, S), got {shapes}")
    batch, frames, states = emissions.shape
    emissions = emissions.to(torch.promote_types(emissions.dtype, torch.float32))
    transitions, lengths = transitions.double().reshape(-1, states, states), full_lengths(emissions, lengths)
    if conditions is None:
        if len(transitions) > 1:
            raise ValueError("several transition tables need conditions to choose among them")
        conditions = lengths.new_zeros(()).expand(batch, frames)
    elif conditions.shape != (batch, frames) or conditions.is_floating_point():
        raise ValueError(f"conditions must be integers of shape {(batch, frames)}")
    else:
        conditions = conditions.long()
        try:
            check_range(conditions, len(transitions), "conditions")
        except ValueError:  # padding may hold anything, so check again without it
            conditions = zero_padding(conditions, lengths)
            check_range(conditions, len(transitions), "conditions")
        if not conditions.is_cpu:  # `check_range` has not looked at the padding there
            conditions = zero_padding(conditions, lengths)
    free = transitions.new_zeros(states)
    start, end = ((free if edge is None else edge.double()).expand(batch, states) for edge in (start, end))
    return emissions, lengths, transitions, conditions, start, end


@uncompiled
def viterbi(
    emissions: Tensor,
    transitions: Tensor,
    lengths: Tensor | None = None,
    conditions: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The best path's score (B,) and its states (B, T), with -1 in the padding.

    A sequence with no path scores -inf, and all its states are -1.

    >>> viterbi(torch.tensor([[[0.0, -2.0], [-3.0, 0.0]]]), torch.tensor([[0.0, -1.0], [-1.0, 0.0]]))
    (tensor([-1.]), tensor([[0, 1]]))
    """
    arguments = _prepare(emissions, transitions, lengths, conditions, start, end)
    scores, paths = best_paths(*arguments)
    return scores.to(arguments[0].dtype), paths


def _totals(lattice: Tensor, lengths: Tensor, end: Tensor) -> Tensor:
    """(B,): the sum over the states of each sequence's last frame in a forward lattice, with end scores."""
    return _logsumexp(take_frames(lattice, (lengths[:, None] - 1).clamp(min=0))[:, 0] + end, 1)


@uncompiled
def forward_scores(
    emissions: Tensor,
    transitions: Tensor,
    lengths: Tensor | None = None,
    conditions: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Tensor:
    """(B,): the log-likelihood summed over all paths; -inf for a sequence with no path."""
    emissions, lengths, transitions, conditions, start, end = _prepare(
        emissions, transitions, lengths, conditions, start, end
    )
    lattice = forward_lattice(emissions, lengths, transitions, conditions, start)
    return _totals(lattice, lengths, end).to(emissions.dtype)


@uncompiled
def forward_backward(
    emissions: Tensor,
    transitions: Tensor,
    lengths: Tensor | None = None,
    conditions: Tensor | None = None,
    start: Tensor | None = None,
    end: Tensor | None = None,
) -> Posteriors:
    """The E step of Baum-Welch. A sequence with no path scores -inf and adds nothing."""
    emissions, lengths, transitions, conditions, start, end = _prepare(
        emissions, transitions, lengths, conditions, start, end
    )
    emissions, frames = zero_padding(emissions, lengths), emissions.shape[1]
    forward = forward_lattice(emissions, lengths, transitions, conditions, start)
    # The backward pass is the forward one on reversed time, so its values include their own emission.
    mirror = (lengths[:, None] - 1 - torch.arange(frames, device=lengths.device)).clamp(min=0)
    leaving = take_frames(conditions, (mirror + 1).clamp(max=frames - 1))
    backward = forward_lattice(take_frames(emissions, mirror), lengths, transitions.mT, leaving, end)
    backward = take_frames(backward, mirror).where(length_mask(lengths, frames)[..., None], NEVER)
    scores = _totals(forward, lengths, end)
    forward = forward - scores.where(scores > NEVER, 0)[:, None, None]
    states = (forward + backward - emissions.where(emissions > NEVER, 0)).exp()
    sources, targets = (transitions > NEVER).any(0).nonzero().unbind(1)
    allowed = transitions[:, sources, targets]
    counts = torch.zeros_like(allowed)
    for rows in chunks(len(emissions), frames * len(sources), emissions):
        tables = conditions[rows, 1:]
        taken = (forward[rows, :-1][..., sources] + allowed[tables] + backward[rows, 1:][..., targets]).exp()
        counts.index_put_((tables.flatten(),), taken.flatten(0, 1), accumulate=True)
    arcs = torch.zeros_like(transitions)
    arcs[:, sources, targets] = counts
    return Posteriors(scores.to(emissions.dtype), states.to(emissions.dtype), arcs)


def path_arcs(paths: Tensor, conditions: Tensor, tables: int, states: int) -> Tensor:
    """Float64 (tables, S, S): how often paths (B, T) take each arc under each condition (B, T)."""
    arcs = (conditions[:, 1:] * states + paths[:, :-1]) * states + paths[:, 1:]
    counts = arcs[paths[:, 1:] >= 0].bincount(minlength=tables * states * states)
    return counts.view(tables, states, states).double()


def path_occupancy(paths: Tensor, states: int) -> Tensor:
    """Paths (B, T) -> integers (B, T, states): 1 for each frame's state, and all 0 where the path is -1."""
    return F.one_hot(paths + 1, states + 1)[..., 1:]


def equal_segments(lengths: Tensor, frames: int, states: int) -> Tensor:
    """Paths (B, frames) that spend equal time in each state in turn: where training starts."""
    paths = torch.arange(frames, device=lengths.device) * states // lengths[:, None].clamp(min=1)
    return paths.where(length_mask(lengths, frames), -1)


def left_to_right(
    states: int, max_jump: int = 1, device: torch.device | str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The allowed arcs (S, S), and start and end scores (S,) for paths from the first state to the last."""
    arcs = torch.ones(states, states, dtype=torch.bool, device=device).triu().tril(max_jump)
    start = torch.eye(states, device=device)[0].log()
    return arcs, start, start.flip(0)
