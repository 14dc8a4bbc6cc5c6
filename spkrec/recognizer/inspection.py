"""What can be wrong with a take although it can be read: it is not speech, is poor, or is someone else's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from spkrec.data.quality import flaw
from spkrec.data.recording import Entry, Recording
from spkrec.data.speech import why_not_speech
from spkrec.data.takes import Takes
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.streams import apply_steps

COMPARED = 12  # of an entry's takes, that each of its takes is scored against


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


@torch.no_grad()
def odd_takes(gallery: Gallery, takes: Takes) -> list[int]:
    """The rows that score like a stranger's against their entry's other takes, while those agree."""
    system, siblings = gallery.system, defaultdict(list)
    strange, alike = system.decision.typical_impostor(), system.decision.threshold()
    for row, take in enumerate(takes.rows):
        if not take.variant:
            siblings[take.entry].append(row)
    rows = [row for own in siblings.values() if len(own) > 2 for row in own]
    if not rows or strange is None or alike is None or system.joint:
        return []
    chosen = takes.select(rows)
    apart = [
        take._replace(speaker=f"{place:09}", person=f"{place:09}") for place, take in enumerate(chosen.rows)
    ]
    singles = Gallery.on(replace(gallery.background, system=system, pooled=False))
    singles.system.decision.own_weight = 0.0  # no threshold of theirs is needed
    singles = singles.add(replace(chosen, rows=apart), Fitter())
    places, best = {row: place for place, row in enumerate(rows)}, torch.zeros(len(rows), dtype=torch.float64)
    for batch in apply_steps(system, chosen).batches(system.device):
        tested = [rows[place] for place in batch.labels.tolist()]
        pairs = torch.tensor(
            [
                (index, places[other])
                for index, row in enumerate(tested)
                for other in siblings[takes.rows[row].entry][:COMPARED]
                if other != row
            ]
        )
        scores = singles.system.model(batch, pairs.to(system.device)).value.cpu()
        best.scatter_reduce_(0, batch.labels.cpu()[pairs[:, 0]], scores, "amax", include_self=False)
    typical = {
        entry: best[[places[row] for row in own]].median() for entry, own in siblings.items() if len(own) > 2
    }
    return [row for row in rows if best[places[row]] < strange and typical[takes.rows[row].entry] > alike]
