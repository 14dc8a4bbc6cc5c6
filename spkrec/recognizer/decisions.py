"""Scores and decisions for many tests at once. `takes` are the front ends' streams."""

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.data.takes import Takes
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.pieces import piece_scores, throughout
from spkrec.recognizer.streams import apply_steps


@torch.no_grad()
def score_matrix(gallery: Gallery, takes: Takes) -> Scores:
    """Scores (takes, entries), in the order of the takes' rows."""
    system, parts, rows = gallery.system, [], []
    for batch in apply_steps(system, takes).batches(system.device):
        parts.append(system.model(batch).map(Tensor.cpu))
        rows.append(batch.labels.cpu())
    order = torch.cat(rows).argsort()
    return Scores.concatenate(parts).map(lambda values: values[order])


def accepted(gallery: Gallery, takes: Takes, pairs: Tensor, scores: Scores, tried: list[int]) -> Tensor:
    """(len(tried), P): which pairs (P, 2) of (row, entry) are accepted, as the best of so many entries."""
    decision, scores = gallery.system.decision, gallery.discounted(scores, pairs[:, 1])
    answers = torch.stack([decision.accepts(scores, count) for count in tried])
    passing = answers.any(0).nonzero()[:, 0]
    if len(passing) and not gallery.has_phrases:
        pieces = piece_scores(gallery.system, takes, pairs[passing]) - gallery.surcharges[pairs[passing, 1:]]
        for row, count in enumerate(tried):
            answers[row, passing] &= throughout(pieces, decision.threshold(count) or 0.0)
    return answers
