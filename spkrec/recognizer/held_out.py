"""Evidence for thresholds, from recordings that did not train the model that scores them."""

import copy
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from spkrec.batch import Batch, Scores, Stream
from spkrec.data.recording import Entry
from spkrec.data.takes import Take, Takes
from spkrec.models import Model
from spkrec.models.base import frame_period
from spkrec.models.stages import Driver
from spkrec.scoring.decision import MIN_IMPOSTORS, Evidence

FOLDS = 3
SMALL_BACKGROUND = 50  # people
SPEECH_SECONDS = 2.0  # long takes are cut to this: impostors' scores spread most on short ones
MAX_PIECES = 10  # of a take
MAX_TRIALS = 200_000  # in a fold, counting a take once


def is_genuine(take: Take) -> bool:
    """False for takes with edited video, which set a gate and train nothing."""
    return take.variant in ("", "copy")


def _pieces(model: Model, batch: Batch) -> Iterator[Batch]:
    """The start of every take, then further whole pieces of the long ones."""
    sizes = {name: max(round(SPEECH_SECONDS / frame_period(s)), 1) for name, s in batch.streams.items()}
    read = model.read(batch)
    counts = (read.lengths // max(round(SPEECH_SECONDS / frame_period(read)), 1)).clamp(1, MAX_PIECES)

    def piece(stream: Stream, size: int, number: int) -> Stream:
        start = (stream.lengths - size).clamp(0, number * size)[:, None]  # a short stream repeats its end
        steps = torch.arange(stream.times.shape[1], device=start.device)
        return stream.keep_frames((steps >= start) & (steps < stream.lengths[:, None])).head(size)

    batch = replace(batch, streams={n: s.head(MAX_PIECES * sizes[n]) for n, s in batch.streams.items()})
    for number in range(int(counts.max())):
        long = batch.select((counts > number).nonzero()[:, 0])
        yield replace(long, streams={n: piece(s, sizes[n], number) for n, s in long.streams.items()})


def _score_by_kind(
    model: Model, enrolled: Takes, entries: Sequence[Entry], tests: Takes, device: torch.device
) -> dict[str, Scores]:
    """Every test against every entry. Copies through other channels are kinds of their own."""
    parts, order = [], []
    for whole in tests.batches(device):
        for batch in _pieces(model, whole) if entries[0][1] is None else [whole]:
            parts.append(model(batch).map(torch.Tensor.cpu))
            order += [tests.rows[row] for row in batch.labels.tolist()]
    scores, person = Scores.concatenate(parts), {take.entry: take.person for take in enrolled.rows}

    def same(tested: list, claimed: Sequence) -> torch.Tensor:
        numbers = {value: number for number, value in enumerate({*tested, *claimed})}
        rows, columns = (torch.tensor([numbers[value] for value in values]) for values in (tested, claimed))
        return rows[:, None] == columns

    speaker = same([take.person for take in order], [person[entry] for entry in entries])
    phrase = same([take.phrase for take in order], [entry[1] for entry in entries])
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


def score_dev(
    model: Model, enrolled: Takes, entries: Sequence[Entry], dev: Takes, device: torch.device
) -> Evidence:
    """Evidence from a dev split, less any recording that was also enrolled."""
    used = {take.origin for take in enrolled.rows}
    dev = dev.where(lambda take: take.origin not in used)
    return Evidence(
        _score_by_kind(model, enrolled, entries, dev, device) if dev.rows else {}, len(dev.people())
    )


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


def _sample(takes: Takes, size: int) -> Takes:
    """At most `size` recordings, with the rows derived from them. Digests sort in a random order."""
    origins = set(sorted({take.origin for take in takes.rows})[:size])
    return takes.where(lambda take: take.origin in origins)


def cross_validate(
    model: Model,
    takes: Takes,
    background: Takes | None,
    targets: bool,
    device: torch.device,
    driver: Driver,
) -> Evidence:
    """Leave people out in turn, enrol the rest, and let those left out pose as impostors.

    The impostors are then strangers to the model, as real ones will be. `background` is what the model's
    background was fitted on, if it is at hand; it is fitted again whenever it holds a fold's tests.
    """
    impostors, extra = takes.people(), Takes([], [])
    if background and len(impostors) < MIN_IMPOSTORS <= len(background.people() - impostors):
        impostors = background.people() - impostors
        extra = background.where(lambda take: take.person in impostors)
    people = sorted(impostors) if len(impostors) >= MIN_IMPOSTORS else []
    # A background of few people is much weaker without a third of them, which would raise the threshold.
    delicate = len(people) <= (SMALL_BACKGROUND if background is takes else 2 * FOLDS)
    folds = min(len(people), 2 * FOLDS) if people and delicate else FOLDS
    found: dict[str, list[Scores]] = defaultdict(list)
    for fold in range(folds):
        absent = set(people[fold::folds])
        held = _held_out(takes, absent, fold, min(folds, FOLDS), targets)

        def trains(take: Take, absent: set[str] = absent, held: set[str] = held) -> bool:
            return take.person not in absent and take.origin not in held and is_genuine(take)

        def tested(take: Take, absent: set[str] = absent, held: set[str] = held) -> bool:
            return take.person in absent or take.origin in held

        enrolled, tests = takes.where(trains), (takes + extra).where(tested)
        if not enrolled.rows or not tests.rows:
            continue
        entries, trial = enrolled.entries(), copy.deepcopy(model)
        for part in trial.models():
            part.hold_scale()
        trial.keep(torch.zeros(0, dtype=torch.long, device=device))
        if background and any(map(tested, background.rows)):
            rest = background.where(trains)
            trial.fit_background(rest.batches(device, rest.entries()), driver)
        trial.enroll(enrolled.batches(device, entries), driver)
        tests = _sample(tests, max(MAX_TRIALS // len(entries), 200))
        for kind, scores in _score_by_kind(trial, enrolled, entries, tests, device).items():
            found[kind].append(scores)
    return Evidence({kind: Scores.concatenate(parts) for kind, parts in found.items()}, len(impostors))
