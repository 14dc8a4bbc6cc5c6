"""The answer for a recording: its best entry, and whether that is good enough."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.data.recording import Recording
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.inputs import describe
from spkrec.recognizer.inspection import Inspection
from spkrec.recognizer.pieces import piece_scores, throughout
from spkrec.recognizer.streams import apply_steps, extract, listing_faults


@dataclass(frozen=True)
class Match:
    """The answer for one recording. It is true only if the recording was accepted."""

    path: str
    speaker: str | None  # from `identify`, None means unknown
    phrase: str | None
    score: float | None  # None if the recording cannot be scored
    threshold: float | None
    accepted: bool
    reason: str | None = None  # why not
    parts: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.accepted

    def unknown(self) -> "Match":
        """The same answer with no name, except as a hint in the reason."""
        scored = self.speaker is not None and self.score is not None
        hint = f"; the closest is {describe((str(self.speaker), self.phrase))}" if scored else ""
        return replace(self, speaker=None, phrase=None, reason=f"{self.reason}{hint}")


@torch.no_grad()
def best_matches(gallery: Gallery, rows: Sequence[Recording], entries: Sequence[int]) -> list[Match]:
    """Each recording against the best of these entries."""
    system, inspection, claims = gallery.system, Inspection(), torch.tensor(entries, dtype=torch.long)
    with listing_faults(system, rows):
        takes = extract(system, rows, listener=inspection)
    best: dict[int, tuple[int, Scores]] = {}
    for batch in apply_steps(system, takes).batches(system.device):
        pairs = torch.cartesian_prod(torch.arange(len(batch)), claims)
        scores = system.model(batch, pairs.to(system.device)).map(lambda v: v.view(-1, len(claims)).cpu())
        for place, row in enumerate(batch.labels.tolist()):
            column = int(scores.value[place].argmax())
            best[row] = entries[column], scores.map(operator.itemgetter((place, column)))
    pieces = torch.zeros(len(rows), 0)
    if not gallery.has_phrases and system.decision.threshold() is not None:
        pieces = piece_scores(system, takes, torch.tensor([(row, best[row][0]) for row in range(len(rows))]))
    matches = []
    for row, frames in enumerate(takes.lengths(system.speech_stream).tolist()):
        fault = inspection.not_speech(rows[row])
        if not fault and frames < gallery.min_frames:
            fault = f"too little speech: {frames} frames, and {gallery.min_frames} are needed"
        trial = _Trial(rows[row].name, *best[row], pieces[row], fault, inspection.flaw(rows[row]))
        matches.append(_judge(gallery, trial, len(entries)))
    return matches


class _Trial(NamedTuple):
    """A recording against its best entry."""

    name: str
    entry: int
    scores: Scores
    pieces: Tensor  # their scores, padded with NaN
    fault: str | None  # why it must not be scored
    flaw: str | None  # what may lower its score


def _judge(gallery: Gallery, trial: _Trial, tried: int) -> Match:
    decision, scores, entry = gallery.system.decision, trial.scores, gallery.entries[trial.entry]
    limit = decision.threshold(tried)
    limit = None if limit is None else limit + float(gallery.surcharges[trial.entry])
    threshold = None if limit is None else decision.report(limit)
    if trial.fault or not scores.valid:
        cause = "it lacks video, or is too short" if gallery.system.watches else "it is too short"
        return Match(trial.name, *entry, None, threshold, False, trial.fault or f"{cause} for the model")
    reason = f"no threshold: {gallery.no_threshold}" if limit is None else _objection(gallery, trial, limit)
    parts = {part: float(value) for part, value in scores.parts.items() if math.isfinite(value)}
    score = decision.report(float(scores.value))
    return Match(trial.name, *entry, score, threshold, reason is None, reason, parts)


def _objection(gallery: Gallery, trial: _Trial, limit: float) -> str | None:
    """Why the trial is rejected at this threshold, if it is."""
    decision, pieces = gallery.system.decision, trial.pieces[~trial.pieces.isnan()]
    passing = int((pieces > limit).sum())
    steady = not len(pieces) or bool(throughout(pieces[None], limit))
    if passing and not steady:
        return f"only {passing} of its {len(pieces)} pieces match, so it may hold several voices"
    if steady and trial.scores.value > limit:
        passed = decision.passed_gates(trial.scores)
        return next((gate.reason for gate in decision.gates if not passed.get(gate.part, True)), None)
    causes = [
        "the score is below the threshold" if trial.scores.value <= limit else "none of its pieces matches"
    ]
    if trial.flaw:
        causes.append(f"it is {trial.flaw}")
    if enrolled := gallery.flaws.get(gallery.entries[trial.entry]):
        causes.append(f"the enrolment takes were {enrolled}")
    return "; ".join(causes)
