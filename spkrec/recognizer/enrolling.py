"""From a user's recordings to a gallery that holds them, with its thresholds."""

import logging
from collections import defaultdict
from dataclasses import replace

from spkrec.data.recording import Recording
from spkrec.data.takes import Takes
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.held_out import with_thresholds
from spkrec.recognizer.inspection import Inspection, odd_takes
from spkrec.recognizer.streams import extract, gate_setters, listing_faults

NAMED = 5  # takes in a warning

log = logging.getLogger(__name__)


def of_split(rows: list[Recording], split: str) -> list[Recording]:
    """A row without a split enrols."""
    return [row for row in rows if (row.split or "enroll") == split]


def with_enrolled(gallery: Gallery, rows: list[Recording]) -> Gallery:
    """Rows of the `background` split train a new background, and those of `dev` set the thresholds."""
    system, fitter, inspection = gallery.system, Fitter(), Inspection()
    new, others, dev = of_split(rows, "enroll"), _background_rows(gallery, rows), of_split(rows, "dev")
    with listing_faults(system, new + others + dev):  # one error lists the bad files of all three
        takes = extract(system, new, listener=inspection, copied=range(len(new)))
        if others or not system.decision.checked:
            takes += gate_setters(system, new)
        background = extract(system, others, copied=range(len(others))) if others else None
        dev_takes = extract(system, dev) if dev and gallery.takes else None

    grown = _on_new_background(gallery, takes, background) if background else gallery.add(takes, fitter)
    grown = with_thresholds(grown, fitter, background, dev_takes)
    if background and not dev_takes:
        grown.system.decision.travel()

    _point_out_poor_takes(new, inspection, odd_takes(grown.system, takes))
    return replace(grown, flaws=grown.flaws | inspection.common_flaws(new))


def _background_rows(gallery: Gallery, rows: list[Recording]) -> list[Recording]:
    """They replace a pooled background, or a shipped one that nobody has enrolled on yet."""
    others = of_split(rows, "background")
    unused_default = gallery.system.decision.checked and not gallery.entries
    if gallery.takes and (gallery.background.pooled or unused_default):
        return others
    if others and gallery.system.learns:
        log.warning("the background rows are not used: the model has its background already")
    return []


def _on_new_background(gallery: Gallery, takes: Takes, background: Takes) -> Gallery:
    assert gallery.takes is not None
    replaced = set(takes.entries())
    everyone = gallery.takes.where(lambda take: take.entry not in replaced) + takes
    rebuilt = Gallery.on(Background.fit(gallery.system, background, Fitter())).add(everyone, Fitter())
    return replace(rebuilt, flaws={e: flaw for e, flaw in gallery.flaws.items() if e not in replaced})


def _point_out_poor_takes(rows: list[Recording], inspection: Inspection, odd: list[int]) -> None:
    found: dict[str, list[str]] = defaultdict(list)
    for place, row in enumerate(rows):
        if cause := inspection.not_speech(row):
            found["may not be speech"].append(f"{row.describe()}: {cause}")
        elif flaw := inspection.flaw(row):
            found[f"are {flaw}"].append(row.describe())
        elif place in odd:
            found["are unlike their speaker's other takes"].append(row.describe())
    for what, names in found.items():
        shown = "; ".join(names[:NAMED]) + ("; and more" if len(names) > NAMED else "")
        log.warning("%d of %d enrolment takes %s: %s", len(names), len(rows), what, shown)
