"""What can be wrong with a take although it can be read: it is not speech, is poor, or is someone else's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import torch
from torch import Tensor

from spkrec.data.quality import flaw
from spkrec.data.recording import Entry, Recording
from spkrec.data.speech import why_not_speech
from spkrec.data.takes import Takes
from spkrec.recognizer.own_takes import sibling_scores
from spkrec.recognizer.system import System

ODD_SHARE = 1 / 3  # of what an entry's takes usually score against each other


class Inspection:
    """Listens to waveforms as an extractor decodes them."""

    def __init__(self) -> None:
        self._found: dict[tuple, tuple[str | None, str | None]] = {}

    def __call__(self, row: Recording, waveform: Tensor, rate: int) -> None:
        if _sound(row) not in self._found:  # copies through other channels share it
            self._found[_sound(row)] = why_not_speech(waveform, rate), flaw(waveform, rate)

    def not_speech(self, row: Recording) -> str | None:
        return self._found.get(_sound(row), (None, None))[0]

    def flaw(self, row: Recording) -> str | None:
        return self._found.get(_sound(row), (None, None))[1]

    def common_flaws(self, rows: Sequence[Recording]) -> dict[Entry, str]:
        """The flaw of each entry that has one in more than half of its takes."""
        found: dict[Entry, list[str | None]] = defaultdict(list)
        for row in rows:
            found[row.entry].append(self.flaw(row))
        commonest = {entry: max(flaws, key=flaws.count) for entry, flaws in found.items()}
        return {e: f for e, f in commonest.items() if f and 2 * found[e].count(f) > len(found[e])}


def _sound(row: Recording) -> tuple:
    return id(row.source), row.start, row.end, row.side


def odd_takes(system: System, takes: Takes) -> list[int]:
    """The rows that score like a stranger's against their entry's other takes, while those agree."""
    strange, alike = system.decision.typical_impostor(), system.decision.threshold()
    if strange is None or alike is None or system.joint:
        return []
    pairs, scores = sibling_scores(system, takes)
    alone = scores.new_full((len(takes.rows),), torch.nan)
    best = alone.scatter_reduce(0, pairs[:, 0], scores, "amax", include_self=False).tolist()
    by_entry: dict[Entry, list[float]] = defaultdict(list)
    for take, score in zip(takes.rows, best, strict=True):
        if not math.isnan(score):
            by_entry[take.entry].append(score)
    # `strange` is for whole entries on the hardest corpus, and two short takes often score below it.
    limits = {
        entry: min(strange, ODD_SHARE * median(found))
        for entry, found in by_entry.items()
        if max(found) > alike
    }
    return [row for row, take in enumerate(takes.rows) if best[row] < limits.get(take.entry, -math.inf)]
