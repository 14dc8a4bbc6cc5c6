"""The answer for a recording: its best entry, and whether that is good enough."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.data.recording import Recording
from spkrec.data.speech import why_not_speech
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.inputs import describe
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


class SpeechCheck:
    """Listens to waveforms as an extractor decodes them, and notes those that are not speech."""

    def __init__(self) -> None:
        self._faults: dict[int, str | None] = {}

    def __call__(self, row: Recording, waveform: Tensor, rate: int) -> None:
        if id(row.source) not in self._faults:  # copies through other channels share their source
            self._faults[id(row.source)] = why_not_speech(waveform, rate)

    def fault(self, row: Recording) -> str | None:
        return self._faults.get(id(row.source))


@torch.no_grad()
def best_matches(gallery: Gallery, rows: Sequence[Recording], entries: Sequence[int]) -> list[Match]:
    """Each recording against the best of these entries."""
    system, check, matches = gallery.system, SpeechCheck(), {}
    with listing_faults(system, rows):
        takes = extract(system, rows, listener=check)
    lengths = takes.lengths(system.speech_stream).tolist()
    for batch in apply_steps(system, takes).batches(system.device):
        pairs = torch.cartesian_prod(torch.arange(len(batch)), torch.tensor(entries, dtype=torch.long))
        scores = system.model(batch, pairs.to(system.device)).map(lambda v: v.view(-1, len(entries)).cpu())
        for place, row in enumerate(batch.labels.tolist()):
            fault = check.fault(rows[row])
            if not fault and lengths[row] < gallery.min_frames:
                fault = f"too little speech: {lengths[row]} frames, and {gallery.min_frames} are needed"
            own = scores.map(operator.itemgetter(place))
            matches[row] = _judge(gallery, rows[row].name, own, entries, fault)
    return [matches[row] for row in range(len(rows))]


def _judge(gallery: Gallery, name: str, scores: Scores, entries: Sequence[int], fault: str | None) -> Match:
    """`scores` are one recording's, (entries,)."""
    decision, best = gallery.system.decision, int(scores.value.argmax())
    scores, entry = scores.map(operator.itemgetter(best)), gallery.entries[entries[best]]
    limit = decision.threshold(len(entries))
    threshold = None if limit is None else decision.report(limit)
    if fault or not scores.valid:
        cause = "it lacks video, or is too short" if gallery.system.watches else "it is too short"
        return Match(name, *entry, None, threshold, False, fault or f"{cause} for the model")
    accepted, reason = bool(decision.accepts(scores, len(entries))), None
    if limit is None:
        reason = f"no threshold: {gallery.no_threshold}"
    elif not accepted:
        passed = decision.passed_gates(scores)
        closed = [gate.reason for gate in decision.gates if not passed.get(gate.part, True)]
        reason = closed[0] if scores.value > limit else "the score is below the threshold"
    parts = {part: float(value) for part, value in scores.parts.items() if math.isfinite(value)}
    return Match(name, *entry, decision.report(float(scores.value)), threshold, accepted, reason, parts)
