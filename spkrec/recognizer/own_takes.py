"""How an entry's enrolment takes score against each other. `takes` are the front ends' streams."""

import functools
from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor

from spkrec.data.recording import Entry
from spkrec.data.takes import Shard, Takes
from spkrec.functional.padding import ranks_within
from spkrec.kernels import full_precision
from spkrec.recognizer.pieces import piece_frames, share_of
from spkrec.recognizer.streams import apply_steps
from spkrec.recognizer.system import System

COMPARED = 4  # of an entry's takes, that each of its takes is scored against
HALVED = 3  # of an entry's takes, that meet themselves in halves
ONLY_TAKE = 1.5  # halves are short and share no words, so two whole takes can score this much higher
ENTRIES_AT_ONCE = 100


def own_scores(system: System, takes: Takes) -> Tensor:
    """(entries,): how high each entry's own speech scores against it, or NaN for a password of one take.

    That is the mean of its `sibling_scores`. For free speech, the mean between the halves of a take
    counts if it is higher: takes in different moods can hide how strongly their room marks them.
    """
    count, labels = len(takes.entries()), _labels(takes)

    def means(owners: Tensor, scores: Tensor) -> Tensor:
        valid, none = scores.isfinite(), scores.new_full((count,), torch.nan)
        return none.scatter_reduce(0, owners[valid], scores[valid], "mean", include_self=False)

    pairs, scores = sibling_scores(system, takes)
    between = means(labels[pairs[:, 0]], scores)
    if takes.rows[0].phrase is not None:
        return between
    originals = torch.tensor([row for row, take in enumerate(takes.rows) if not take.variant])
    alone = labels[originals].bincount(minlength=count) == 1
    rows = originals[(ranks_within(labels[originals]) < HALVED) & ~alone[labels[originals]]]
    pairs, scores = sibling_scores(system, _apart(takes.select(rows.tolist())))
    within = means(labels[rows[pairs[:, 0]]], scores)
    return torch.where(alone, ONLY_TAKE * between, torch.fmax(between, within))


@torch.no_grad()
def sibling_scores(system: System, takes: Takes) -> tuple[Tensor, Tensor]:
    """Pairs (P, 2) of rows of one entry, and the scores (P,) of the first with the second enrolled alone.

    Free speech is cut to half a piece, so that the scores do not follow the takes' lengths, and an only take
    meets itself in halves. Passwords stay whole.
    """
    siblings: dict[Entry, list[int]] = defaultdict(list)
    for row, take in enumerate(takes.rows):
        if not take.variant:
            siblings[take.entry].append(row)
    groups = [rows for (_, phrase), rows in siblings.items() if len(rows) > 1 or phrase is None]
    pairs, scores = [torch.zeros(0, 2, dtype=torch.long)], [torch.zeros(0, dtype=torch.float64)]
    for first in range(0, len(groups), ENTRIES_AT_ONCE):
        rows = torch.tensor([row for group in groups[first : first + ENTRIES_AT_ONCE] for row in group])
        samples, owners = _samples(system, takes.select(rows.tolist()))
        among, found = _among_siblings(system, samples)
        pairs.append(rows[owners[among]])
        scores.append(found)
    return torch.cat(pairs), torch.cat(scores)


def _labels(takes: Takes) -> Tensor:
    places = {entry: place for place, entry in enumerate(takes.entries())}
    return torch.tensor([places[take.entry] for take in takes.rows])


def _apart(takes: Takes) -> Takes:
    """Each take as an entry. A password model pools a person's takes, so there each is a new person too."""
    rows = [
        take._replace(speaker=f"{row:09}", person=take.person if take.phrase is None else f"{row:09}")
        for row, take in enumerate(takes.rows)
    ]
    return replace(takes, rows=rows)


def _samples(system: System, takes: Takes) -> tuple[Takes, Tensor]:
    """What is compared of the takes, in their order, and the row (samples,) of each."""
    if takes.rows[0].phrase is not None:
        return takes, torch.arange(len(takes.rows))
    labels, lengths = _labels(takes), takes.lengths(system.speech_stream).clamp(min=1)
    counts = 1 + (labels.bincount()[labels] == 1)
    owners, shards = torch.repeat_interleave(counts), []
    starts = ranks_within(owners) / counts[owners]
    shares = torch.minimum(piece_frames(system, takes) / 2 / lengths, 1 / counts)[owners]
    for shard in takes.shards:
        chosen, rows = (owners[:, None] == torch.tensor(shard.rows)).nonzero().unbind(1)
        spans = rows, starts[chosen], shares[chosen]
        sources = {name: functools.partial(share_of, shard, name, *spans) for name in shard.sources}
        shards.append(Shard(chosen.tolist(), dict(sources)))
    samples = [takes.rows[row] for row in owners.tolist()]
    return replace(takes, rows=samples, shards=shards, recipes={}), owners


def _among_siblings(system: System, samples: Takes) -> tuple[Tensor, Tensor]:
    labels = _labels(samples)
    enrolled = (ranks_within(labels) < COMPARED).nonzero()[:, 0]
    streams, model = apply_steps(system, _apart(samples)), system.model.with_rows({})
    singles = streams.select(enrolled.tolist())
    with full_precision(system.device):
        model.enroll(singles.batches(system.device, singles.entries()))
    pairs, scores = [], []
    for batch in streams.batches(system.device):
        rows = batch.labels.cpu()
        listed = ((labels[rows, None] == labels[enrolled]) & (rows[:, None] != enrolled)).nonzero()
        pairs.append(torch.stack([rows[listed[:, 0]], enrolled[listed[:, 1]]], 1))
        scores.append(model(batch, listed.to(system.device)).value.cpu())
    return torch.cat(pairs), torch.cat(scores)
