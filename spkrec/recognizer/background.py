"""The background: all that a system has learnt from other people."""

import copy
import functools
from dataclasses import dataclass, replace

from spkrec.data.takes import Takes, person_number
from spkrec.errors import InputError
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.streams import apply_step, apply_steps
from spkrec.recognizer.system import System


def recording_number(origin: str) -> int:
    """What stands for a recording, given its probe's digest, in `Background.recordings`."""
    return int(origin[:15], 16)


@dataclass(frozen=True)
class Background:
    """A trained system with nobody enrolled: its steps, its model's shared part, its cohort and thresholds.

    Nothing changes it. Galleries share its tensors, and training gives a new one.
    """

    system: System
    pooled: bool = False  # it comes from the enrolment takes, and is fitted again whenever they change
    synthetic: bool = False
    people: frozenset[int] = frozenset()  # who trained it, by `person_number`
    recordings: frozenset[int] = frozenset()  # and what, by `recording_number`

    @classmethod
    def untrained(cls, system: System) -> "Background":
        """Until it is given other speakers, it will pool those who enrol."""
        return cls(system, pooled=system.learns)

    @functools.cached_property
    def digest(self) -> str:
        """Of its settings, tensors and code."""
        return self.system.fingerprint()

    def was_trained_on(self, origin: str) -> bool:
        """Whether the recording with this digest trained it."""
        return recording_number(origin) in self.recordings

    @classmethod
    def fit(
        cls, system: System, takes: Takes, fitter: Fitter, given: "Background | None" = None
    ) -> "Background":
        """Train a copy of `system` on the front ends' streams, part by part, but for the parts of `given`."""
        system, takes = copy.deepcopy(system.with_rows({})), takes.where(lambda take: take.genuine)
        system.decision.forget()
        taken = given.lend(system) if given else set()
        missing = [part for part in system.parts() if part.fit and part.name not in taken]
        if missing and not takes.rows:
            raise InputError(
                f"the given background has no {missing[0].name}, and there is nothing to train one on: "
                "add background rows or data.background, or use that background's own set-up"
            )
        streams, to_fit = takes, {part.name for part in missing}
        for name, step in system.steps.items():
            if name in to_fit:
                fitter.fit(step.part(name), streams.only([step.stream]), system.device)
            streams = apply_step(step, streams, system.device, fitter.store)
        for part in system.model.parts():
            if part.name in to_fit:
                fitter.fit(part, streams.only(system.visible_streams([part])), system.device)
        base = replace(given, system=system) if given else cls(system)
        if not missing:
            return base
        people = base.people | set(map(person_number, takes.people()))
        recordings = base.recordings | {recording_number(take.origin) for take in takes.rows}
        return replace(base, people=people, recordings=recordings)

    def lacks(self, system: System) -> list[str]:
        """The names of the parts of `system` that learn, and that it has not trained."""
        trained = {part.name for part in self.system.parts() if part.fit}
        return [part.name for part in system.parts() if part.fit and part.name not in trained]

    def has_thresholds_for(self, system: System) -> bool:
        """Whether `system` scores as it does, and would find its thresholds in the same way."""
        return same_setup(self.system, system) and self.system.decision.holds_for(system.decision)

    def lend(self, system: System) -> set[str]:
        """Load its parts into those of `system` that have their names, and return the names.

        A part that was trained with other settings is refused. Thresholds pass only to the very same set-up.
        """
        own, shaped = {part.name: part for part in self.system.parts()}, self.system.shaping_settings()
        wanted, lacking, taken = system.shaping_settings(), self.lacks(system), set()
        for part in system.parts():
            if part.name not in own or part.name in lacking:
                continue
            difference = _first_difference(shaped[part.name], wanted[part.name])
            if difference and part.fit:
                raise InputError(f"the given background was trained with {difference}")
            if not difference:
                part.module.load_state_dict(own[part.name].learnt())
                taken.add(part.name)
        useful = any(part.fit for part in system.parts() if part.name in taken)
        if not (useful or same_setup(self.system, system)):
            raise InputError(
                f"the given background is of another set-up: {describe(self.system)}; "
                "a command that sets any part of a set-up must name all of it, as that run's command did"
            )
        if self.has_thresholds_for(system):
            system.decision.borrow(self.system.decision)
        return taken

    def adapted(self, takes: Takes) -> "Background":
        """Moved to where `takes` were recorded. It has no thresholds, and no longer follows the enrolment."""
        system = copy.deepcopy(self.system)
        system.model.adapt_environment(apply_steps(system, takes).batches(system.device))
        system.decision.forget()
        return replace(self, system=system, pooled=False)


def same_setup(first: System, second: System) -> bool:
    """Whether, once they have learnt the same, they give the same scores."""

    def scoring(system: System) -> dict:
        return system.spec() | {"decision": None, "channel": system.channel.without_noise().spec()}

    return scoring(first) == scoring(second)


def describe(system: System) -> str:
    owners = [part.owner for part in system.parts()]
    return ", ".join(dict.fromkeys(type(owner).__name__ for owner in owners))


def _first_difference(had: dict, wanted: dict) -> str | None:
    """One setting that differs, and its two values. Classes come first, since they explain the rest."""
    for key in sorted(had.keys() | wanted.keys(), key=lambda key: (not key.endswith("_target_"), key)):
        first, second = had.get(key), wanted.get(key)
        if isinstance(first, dict) and isinstance(second, dict) and first != second:
            return f"{key}.{_first_difference(first, second)}"
        if first != second:
            return f"{key}={first}, not {second}"
    return None
