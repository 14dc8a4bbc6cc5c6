"""A gallery's thresholds, from recordings that did not train the entries that score them."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch

from spkrec.batch import Scores
from spkrec.data.recording import Entry
from spkrec.data.takes import Take, Takes
from spkrec.errors import InputError
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.pieces import cut
from spkrec.recognizer.streams import apply_steps
from spkrec.scoring.decision import MIN_IMPOSTORS, TAIL_SPEAKERS, Evidence

FOLDS = 3
SMALL_BACKGROUND = 50  # people
MAX_TRIALS = 200_000  # in a fold, counting a take once
MAX_TAKES = 1000  # that pose as impostors in a fold
GROWTH = 1.25  # a large gallery's thresholds are looked for again when it has grown by this factor


def with_thresholds(
    gallery: Gallery, fitter: Fitter, background: Takes | None = None, dev: Takes | None = None
) -> Gallery:
    """The gallery with thresholds and calibration: from `dev` if it is enough, else from its own takes.

    `background` is what its background was fitted on, if that is at hand.
    """
    system, takes = gallery.system.with_rows(gallery.system.model.rows()), gallery.takes
    decision, people = system.decision, len(gallery.speakers)
    if not (decision.false_accept or decision.calibrate):
        return replace(gallery, no_threshold="decision.false_accept is null")
    recent = gallery.measured >= TAIL_SPEAKERS and people < GROWTH * gallery.measured
    if takes is None or (recent and not dev and decision.threshold() is not None):
        return gallery
    evidence = dev and _from_dev(gallery, takes, dev)
    if not evidence or not decision.can_use(evidence):
        try:
            evidence, dev = _from_enrolment(gallery, takes, background, fitter), None
        except InputError as error:
            return replace(gallery, no_threshold=f"with some speakers held out, {error}")
    shortfall = decision.shortfall(evidence)
    if not (shortfall and "score" in decision.own):  # else it was found with more speakers, and still holds
        decision.fit(evidence)
    if gallery.independent and (dev or len(takes.people()) < evidence.impostors):
        decision.inherit()  # this evidence will not be seen again
    cause = shortfall or "too few trials were seen for so low a false-accept rate"
    return replace(gallery, system=system, measured=people, no_threshold=cause)


def _from_dev(gallery: Gallery, takes: Takes, dev: Takes) -> Evidence:
    enrolled = {take.origin for take in takes.rows}
    dev = dev.where(lambda take: take.origin not in enrolled)
    return Evidence(score_by_kind(gallery, dev) if dev.rows else {}, len(dev.people()))


def _from_enrolment(gallery: Gallery, takes: Takes, background: Takes | None, fitter: Fitter) -> Evidence:
    people, others = takes.people(), background.people() if background else set()
    strangers_already = gallery.independent and not people & others
    stand_ins = len(people) < MIN_IMPOSTORS <= len(others - people)
    needs_targets = gallery.system.decision.calibrate or gallery.entries[0][1] is not None
    if not strangers_already or stand_ins or needs_targets:
        return _cross_validate(gallery, takes, takes if gallery.background.pooled else background, fitter)
    scores = score_by_kind(gallery, _sample(takes, len(gallery.entries))) if len(people) > 1 else {}
    return Evidence(
        {kind: found for kind, found in scores.items() if kind.startswith("impostor")}, len(people)
    )


@torch.no_grad()
def score_by_kind(gallery: Gallery, tests: Takes) -> dict[str, Scores]:
    """Every test against every entry. Copies through other channels are kinds of their own."""
    system, entries, parts, order = gallery.system, gallery.entries, [], []
    tests = cut(system, tests)[0] if entries[0][1] is None else tests
    for batch in apply_steps(system, tests).batches(system.device):
        parts.append(system.model(batch).map(torch.Tensor.cpu))
        order += [tests.rows[row] for row in batch.labels.tolist()]
    scores, person = (
        Scores.concatenate(parts),
        {take.entry: take.person for take in (gallery.takes or Takes()).rows},
    )
    speaker = _same([take.person for take in order], [person.get(entry, entry[0]) for entry in entries])
    phrase = _same([take.phrase for take in order], [entry[1] for entry in entries])
    kinds = {
        "target": speaker & phrase,
        "target_wrong": speaker & ~phrase,
        "impostor": ~speaker & phrase,
        "impostor_wrong": ~speaker & ~phrase,
    }
    masks: dict[str, torch.Tensor] = {}
    for variant in {take.variant for take in order}:
        rows = torch.tensor([take.variant == variant for take in order])[:, None]
        if variant in ("", "copy"):
            masks |= {f"{kind} {variant}".strip(): mask & rows for kind, mask in kinds.items()}
        else:
            masks[variant] = rows.expand_as(speaker)
    return {kind: scores.map(operator.itemgetter(mask)) for kind, mask in masks.items() if mask.any()}


def _same(tested: Sequence, claimed: Sequence) -> torch.Tensor:
    numbers = {value: number for number, value in enumerate({*tested, *claimed})}
    rows, columns = (torch.tensor([numbers[value] for value in values]) for values in (tested, claimed))
    return rows[:, None] == columns


def _sample(takes: Takes, entries: int) -> Takes:
    """Enough recordings to try against this many entries, with their derived rows. Digests sort at random."""
    size = min(max(MAX_TRIALS // entries, 200), MAX_TAKES)
    origins = set(sorted({take.origin for take in takes.rows})[:size])
    return takes.where(lambda take: take.origin in origins)


def _held_out(takes: Takes, absent: set[str], fold: int, folds: int, targets: bool) -> set[str]:
    """The origins of a fold's tests: absent people, some passwords of the rest and, if asked, a take each."""
    origins: dict[Entry, set[str]] = defaultdict(set)
    passwords: dict[str, list[Entry]] = defaultdict(list)
    for take in takes.rows:
        origins[take.entry].add(take.origin)
    for entry in takes.entries():
        passwords[entry[0]].append(entry)
    held = {take.origin for take in takes.rows if take.person in absent}
    for entries in passwords.values():
        unknown = entries[fold::folds] if len(entries) > 1 else []
        for entry in entries:
            if entry in unknown:
                held |= origins[entry]
            elif targets and len(origins[entry]) > 1:
                held.add(sorted(origins[entry])[fold % len(origins[entry])])
    return held


def _cross_validate(gallery: Gallery, takes: Takes, background: Takes | None, fitter: Fitter) -> Evidence:
    """Leave people out in turn, enrol the rest, and let those left out pose as impostors.

    The impostors are then strangers to the model, as real ones will be. The background is fitted again
    whenever its takes hold a fold's tests.
    """
    impostors, extra = takes.people(), Takes()
    if background and len(impostors) < MIN_IMPOSTORS <= len(background.people() - impostors):
        impostors = background.people() - impostors
        extra = background.where(lambda take: take.person in impostors)
    people = sorted(impostors) if len(impostors) >= MIN_IMPOSTORS else []
    # A background of few people is much weaker without a third of them, which would raise the threshold.
    delicate = len(people) <= (SMALL_BACKGROUND if background is takes else 2 * FOLDS)
    folds = min(len(people), 2 * FOLDS) if people and delicate else FOLDS
    system = gallery.system.with_rows({})
    for model in system.model.models():
        model.hold_scale()
    found: dict[str, list[Scores]] = defaultdict(list)
    for fold in range(folds):
        absent = set(people[fold::folds])
        held = _held_out(takes, absent, fold, min(folds, FOLDS), system.decision.calibrate)

        def tested(take: Take, absent: set[str] = absent, held: set[str] = held) -> bool:
            return take.person in absent or take.origin in held

        enrolled, tests = takes.where(lambda take: not tested(take)), (takes + extra).where(tested)
        if not enrolled.rows or not tests.rows:
            continue
        trained = Background(system)
        if background and any(map(tested, background.rows)):
            trained = Background.fit(system, background.where(lambda take: not tested(take)), fitter)
        trial = Gallery.on(trained).add(enrolled, fitter)
        for kind, scores in score_by_kind(trial, _sample(tests, len(trial.entries))).items():
            found[kind].append(scores)
    return Evidence({kind: Scores.concatenate(parts) for kind, parts in found.items()}, len(impostors))
