"""The gallery: who is enrolled on a background."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.data.recording import Entry
from spkrec.data.takes import Takes, person_number
from spkrec.errors import InputError
from spkrec.kernels import full_precision
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.inputs import describe
from spkrec.recognizer.own_takes import own_scores
from spkrec.recognizer.streams import apply_steps
from spkrec.recognizer.system import System

MIN_SPEECH_FRAMES = 100  # a test needs this many, or half as many as the shorter enrolment takes have
ENROLLED_AT_ONCE = 1000  # speakers; their statistics take far more memory than their rows
NEEDS_TAKES = (
    "this change retrains the model, and a run's or an exported file has no enrolment features; "
    "enrol everyone into a new file (--from reuses this one's set-up)"
)


@dataclass(frozen=True)
class Gallery:
    """Names, and a row for each. A change gives a new gallery, so one that fails loses nothing."""

    background: Background
    system: System  # the background's, with these entries' rows and their own thresholds
    entries: list[Entry] = field(default_factory=list)
    takes: Takes | None = field(default_factory=Takes)  # the front ends' streams, if they were kept
    min_frames: int = 1
    synthetic: bool = False
    flaws: dict[Entry, str] = field(default_factory=dict)  # of entries most of whose takes are poor
    own_scores: dict[Entry, float] = field(default_factory=dict)  # of each entry's takes against each other
    measured: int = 0  # how many speakers there were when its thresholds were last looked for
    no_threshold: str = "nobody is enrolled"  # the cause, if there is none

    @classmethod
    def on(cls, background: Background) -> "Gallery":
        return cls(background, background.system.with_rows({}), synthetic=background.synthetic)

    @property
    def speakers(self) -> set[str]:
        return {speaker for speaker, _ in self.entries}

    @property
    def has_phrases(self) -> bool:
        """Either every entry has a phrase, or none has."""
        if not self.entries:
            return False
        _, phrase = self.entries[0]
        return phrase is not None

    @property
    def independent(self) -> bool:
        """Whether an entry's scores are the same whoever else is enrolled."""
        return not (self.background.pooled or self.system.joint)

    @functools.cached_property
    def surcharges(self) -> Tensor:
        """(entries,): how far each entry's threshold lies above the common one."""
        own = [self.own_scores.get(entry, torch.nan) for entry in self.entries]
        return self.system.decision.surcharges(torch.tensor(own, dtype=torch.float64))

    def discounted(self, scores: Scores, entries: Tensor | slice = slice(None)) -> Scores:
        """Scores against these entries less their surcharges, so that the common threshold fits them all."""
        return replace(scores, value=scores.value - self.surcharges[entries])

    def in_background(self) -> set[str]:
        """The enrolled speakers of whom the background keeps templates."""
        if not self.system.keeps_templates:
            return set()
        if self.background.pooled:
            return self.speakers
        return {name for name in self.speakers if person_number(name) in self.background.people}

    def add(self, takes: Takes, fitter: Fitter) -> "Gallery":
        """Enrol the takes' entries, in place of any with the same names."""
        if len({take.phrase is None for take in takes.rows}) > 1:
            raise InputError("either every enrolment take has a phrase, or none has")
        return self._changed(set(takes.entries()), takes, fitter)

    def remove(self, gone: Collection[Entry], fitter: Fitter) -> "Gallery":
        """Drop these entries, and retrain whatever had learnt from them."""
        members = self.in_background() & {speaker for speaker, _ in gone}
        if members and not self.background.pooled:
            raise InputError(
                f"{min(members)!r} is in the background too, which keeps templates; "
                "enrol the others into a new file, with a background that lacks this speaker"
            )
        return self._changed(set(gone), Takes(), fitter)

    def _changed(self, gone: set[Entry], new: Takes, fitter: Fitter) -> "Gallery":
        changed = self._retrained(gone, new, fitter)
        flaws = {entry: flaw for entry, flaw in self.flaws.items() if entry not in gone}
        own = {entry: changed.own_scores[entry] for entry in changed.entries if entry in changed.own_scores}
        return replace(changed, flaws=flaws, own_scores=own)

    def _retrained(self, gone: set[Entry], new: Takes, fitter: Fitter) -> "Gallery":
        staying = [entry for entry in self.entries if entry not in gone]
        touched = {speaker for speaker, _ in gone}  # a speaker's passwords are enrolled together
        redone = {entry for entry in staying if entry[0] in touched or not self.independent}
        if self.takes is None:
            if redone and (new.rows or not self.independent):
                raise InputError(NEEDS_TAKES)
            changed = self._keep(staying)._enrol(new, fitter)
            return changed if self.independent else changed._without_thresholds()
        kept = self.takes.where(lambda take: take.entry not in gone)
        takes = kept + new
        if self.independent:
            changed = self._keep([entry for entry in staying if entry not in redone])
        elif self.background.pooled:
            background = replace(Background.fit(self.system, takes, fitter), pooled=True)
            changed = replace(Gallery.on(background), synthetic=self.synthetic)
        else:
            changed = self._keep([])._without_thresholds()
        changed = changed._enrol(kept.where(lambda take: take.entry in redone) + new, fitter)
        return replace(changed, takes=takes, min_frames=_min_frames(self.system, takes))

    def _keep(self, entries: list[Entry]) -> "Gallery":
        places = {entry: place for place, entry in enumerate(self.entries)}
        system = self.system.with_rows(self.system.model.rows() if entries else {})
        if entries != self.entries and entries:
            system.model.keep(torch.tensor([places[entry] for entry in entries], device=system.device))
        return replace(self, system=system, entries=entries)

    def _enrol(self, takes: Takes, fitter: Fitter) -> "Gallery":
        takes = takes.where(lambda take: take.genuine)
        if not takes.rows:
            return self
        system, entries = self.system.with_rows(self.system.model.rows()), takes.entries()
        lengths = takes.lengths(system.speech_stream).tolist()
        heard = {take.entry for take, frames in zip(takes.rows, lengths, strict=True) if frames}
        if unheard := [entry for entry in entries if entry not in heard]:
            raise InputError(f"the front end finds no speech in the takes of {describe(unheard[0])}")
        streams = apply_steps(system, takes, fitter.store, pooling=True)
        streams.prepare(fitter.store, "enrolment")
        with full_precision(system.device):
            for group in [streams] if system.joint else streams.by_speakers(ENROLLED_AT_ONCE):
                system.model.enroll(group.batches(system.device, group.entries()), fitter.driver())
        joined = replace(self, system=system.eval(), entries=self.entries + entries)
        if system.decision.own_weight and not system.joint:
            own = dict(zip(entries, own_scores(system, takes).tolist(), strict=True))
            joined = replace(joined, own_scores=self.own_scores | own)
        if not self.entries:
            return joined
        return joined._keep(sorted(joined.entries, key=lambda entry: (entry[0], entry[1] or "")))

    def _without_thresholds(self) -> "Gallery":
        system = self.system.with_rows(self.system.model.rows())
        system.decision.forget()
        return replace(self, system=system, measured=0, no_threshold="the entries have been trained again")

    def adapted(self, takes: Takes) -> "Gallery":
        """The same entries, on the background moved to where `takes` were recorded."""
        background = replace(self.background, system=self.system.with_rows({})).adapted(takes)
        system = background.system.with_rows(self.system.model.rows())
        cause = "the background has moved to a new environment"
        return replace(self, background=background, system=system, measured=0, no_threshold=cause)

    def as_background(self) -> Background:
        """Its background for other speakers, with the thresholds that hold for them."""
        system = self.system.with_rows({})
        if self.independent:
            system.decision.inherit()
        else:  # strangers score higher against speakers whom a pooled background does not know
            system.decision.forget()
        return replace(self.background, system=system, pooled=False, synthetic=self.synthetic)


def _min_frames(system: System, takes: Takes) -> int:
    lengths = takes.where(lambda take: take.genuine).lengths(system.speech_stream).sort().values
    return max(min(int(lengths[len(lengths) // 10]) // 2, MIN_SPEECH_FRAMES), 1)
