"""A gallery's thresholds, from recordings that did not train the entries that score them."""

import copy
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from spkrec.batch import Scores
from spkrec.data.recording import Entry
from spkrec.data.takes import Take, Takes
from spkrec.errors import InputError
from spkrec.recognizer.background import Background
from spkrec.recognizer.decisions import score_matrix
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.pieces import cut
from spkrec.recognizer.system import System
from spkrec.scoring.decision import MIN_IMPOSTORS, TAIL_SPEAKERS, UNDISCOUNTED, Evidence

FOLDS = 3
SMALL_BACKGROUND = 50  # people
MAX_TRIALS = 400_000  # in a fold, counting a take once
MIN_TAKES, MAX_TAKES = 30, 1000  # that pose as impostors in a fold
GROWTH = 1.25  # a large gallery's thresholds are looked for again when it has grown by this factor
MAX_CHECKING_TAKES = 200  # that check a threshold which came with the background
NOT_WANTED = "decision.false_accept is null"
TOO_FEW_TRIALS = "too few trials were seen for so low a false-accept rate"


def with_thresholds(
    gallery: Gallery, fitter: Fitter, background: Takes | None = None, dev: Takes | None = None
) -> Gallery:
    """The gallery with thresholds and calibration: from `dev` if it is enough, else from its own takes.

    `background` is what its background was fitted on, if that is at hand.
    """
    system, takes = gallery.system.with_rows(gallery.system.model.rows()), gallery.takes
    decision, people = system.decision, len(gallery.speakers)
    if not (decision.false_accept or decision.calibrate):
        return replace(gallery, no_threshold=NOT_WANTED)
    recent = gallery.measured >= TAIL_SPEAKERS and people < GROWTH * gallery.measured
    if takes is None or (recent and not dev and decision.threshold() is not None):
        return gallery
    if decision.checked and not (dev or decision.calibrate):
        decision.tighten(_own_impostors(gallery, takes))
        return replace(gallery, system=system, measured=people, no_threshold=TOO_FEW_TRIALS)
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
    cause = (shortfall or TOO_FEW_TRIALS) if decision.false_accept else NOT_WANTED
    return replace(gallery, system=system, measured=people, no_threshold=cause)


def _own_impostors(gallery: Gallery, takes: Takes) -> torch.Tensor:
    """The speakers' scores against each other's entries, less those of the two who are most alike.

    Those two may be twins, or one person under two names, and no threshold would serve the others then.
    """
    people = sorted(takes.people())
    if len(people) < 3:
        return torch.zeros(0)
    tests = _sample(takes.where(lambda take: not take.variant), min(_enough(gallery), MAX_CHECKING_TAKES))
    scores, order = _score_all(gallery, tests)
    numbers, person = {name: number for number, name in enumerate(people)}, _people_of(gallery)
    tested = torch.tensor([numbers[take.person] for take in order])[:, None]
    claimed = torch.tensor([numbers[name] for name in person])
    said = _same([take.phrase for take in order], [phrase for _, phrase in gallery.entries])
    usable = (tested != claimed) & said & scores.valid
    values = scores.value[usable]
    couples = (tested.minimum(claimed) * len(people) + tested.maximum(claimed))[usable]  # a number for each
    return values[couples != couples[values.argmax()]] if len(values) else values


def _from_dev(gallery: Gallery, takes: Takes, dev: Takes) -> Evidence:
    enrolled = {take.origin for take in takes.rows}
    dev = dev.where(
        lambda take: take.origin not in enrolled and not gallery.background.was_trained_on(take.origin)
    )
    return Evidence(score_by_kind(gallery, dev) if dev.rows else {}, len(dev.people()))


def _from_enrolment(gallery: Gallery, takes: Takes, background: Takes | None, fitter: Fitter) -> Evidence:
    people, others = takes.people(), background.people() if background else set()
    strangers_already = gallery.independent and not people & others
    stand_ins = len(people) < MIN_IMPOSTORS <= len(others - people)
    needs_targets = gallery.system.decision.calibrate or gallery.has_phrases
    if not strangers_already or stand_ins or needs_targets:
        return _cross_validate(gallery, takes, takes if gallery.background.pooled else background, fitter)
    tests = _sample(takes, _enough(gallery))
    scores = score_by_kind(gallery, tests) if len(people) > 1 else {}
    impostors = {kind: found for kind, found in scores.items() if kind.startswith("impostor")}
    return Evidence(impostors, len(tests.people()))


def _score_all(gallery: Gallery, tests: Takes) -> tuple[Scores, list[Take]]:
    """Discounted scores (tests, entries), and the take of each row. Takes of any text are cut into pieces."""
    tests = tests if gallery.has_phrases else cut(gallery.system, tests)[0]
    scores = score_matrix(gallery, tests)
    return replace(gallery.discounted(scores), parts=scores.parts | {UNDISCOUNTED: scores.value}), tests.rows


def _people_of(gallery: Gallery) -> list[str]:
    """Who speaks in each entry."""
    person = {take.entry: take.person for take in (gallery.takes or Takes()).rows}
    return [person.get(entry, entry[0]) for entry in gallery.entries]


def score_by_kind(gallery: Gallery, tests: Takes) -> dict[str, Scores]:
    """Every test against every entry. Copies through other channels are kinds of their own."""
    (scores, order), entries = _score_all(gallery, tests), gallery.entries
    speaker = _same([take.person for take in order], _people_of(gallery))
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
            masks[variant] = rows & kinds["target"]  # the right sound with the wrong picture
    return {kind: scores.map(operator.itemgetter(mask)) for kind, mask in masks.items() if mask.any()}


def _same(tested: Sequence, claimed: Sequence) -> torch.Tensor:
    numbers = {value: number for number, value in enumerate({*tested, *claimed})}
    rows, columns = (torch.tensor([numbers[value] for value in values]) for values in (tested, claimed))
    return rows[:, None] == columns


def _enough(gallery: Gallery) -> int:
    """How many recordings to try against its entries."""
    return min(max(MAX_TRIALS // len(gallery.entries), MIN_TAKES), MAX_TAKES)


def _sample(takes: Takes, size: int) -> Takes:
    """At most `size` recordings, with the rows derived from them. Digests sort in a random order."""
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
    system = copy.deepcopy(gallery.system.with_rows({}))
    for learner in system.learners():
        learner.hold_scale()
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
        tests = _sample(tests.where(lambda take: take.genuine), _enough(trial))
        for kind, scores in score_by_kind(trial, tests).items():
            found[kind].append(scores)
    for kind, scores in _edited_trials(system, takes, fitter):
        found[kind].append(scores)
    return Evidence({kind: Scores.concatenate(parts) for kind, parts in found.items()}, len(impostors))


def _edited_trials(system: System, takes: Takes, fitter: Fitter) -> Iterator[tuple[str, Scores]]:
    """Takes with edited video, each against its own entry as enrolled from the other takes."""
    origins: dict[Entry, set[str]] = defaultdict(set)
    for take in takes.rows:
        origins[take.entry].add(take.origin)
    for fold in range(FOLDS):
        held = {origin for own in origins.values() if len(own) > 1 for origin in sorted(own)[fold : fold + 1]}
        yield from _held_edits(system, takes, held, fitter)


def _held_edits(system: System, takes: Takes, held: set[str], fitter: Fitter) -> Iterator[tuple[str, Scores]]:
    """Scores of the edited copies of the `held` takes, by entries that were enrolled without them."""
    if (tests := takes.where(lambda take: not take.genuine and take.origin in held)).rows:
        trial = Gallery.on(Background(system)).add(takes.where(lambda take: take.origin not in held), fitter)
        yield from score_by_kind(trial, _sample(tests, _enough(trial))).items()
