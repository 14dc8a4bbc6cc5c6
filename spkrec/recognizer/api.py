"""Enrol, identify and verify from Python, with files or tensors."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from spkrec import storage
from spkrec.component import build
from spkrec.data.audio import probe_all
from spkrec.data.corpus import is_synthetic, read_recordings
from spkrec.data.recording import Entry, Recording
from spkrec.data.takes import Takes
from spkrec.errors import InputError
from spkrec.kernels import full_precision
from spkrec.recognizer.inputs import (
    Audio,
    FilePath,
    TakesByName,
    as_entry,
    as_path,
    as_recordings,
    describe,
    labelled_recordings,
)
from spkrec.recognizer.matching import Match, SpeechCheck, best_matches
from spkrec.recognizer.system import System
from spkrec.setups import experiment_config, system_spec

MODEL_FILE = "model.safetensors"  # in a run's folder

log = logging.getLogger(__name__)


class Recognizer:
    """A system that people enrol in. Build it from a shipped experiment's name, or from a `System`.

    A change that fails leaves it as it was.
    """

    def __init__(self, setup: str | System = "speaker") -> None:
        self.system: System = (
            setup if isinstance(setup, System) else build(system_spec(experiment_config(setup)))
        )

    @classmethod
    def load(cls, path: FilePath) -> "Recognizer":
        return cls(System.load(as_path(path)))

    @classmethod
    def from_run(cls, folder: FilePath) -> "Recognizer":
        """Nobody enrolled, but the set-up, background and threshold of a run or of another model file."""
        run = load_run(as_path(folder))
        if run.background_members():
            log.warning("%s: only its set-up is reused, since its background holds its own speakers", folder)
        return cls(run.without_speakers())

    @classmethod
    @contextmanager
    def edit(cls, path: FilePath) -> Iterator["Recognizer"]:
        """Load, change and save a model file, while other processes that would change it wait."""
        storage.require(as_path(path))
        with storage.lock(as_path(path)):
            recognizer = cls.load(path)
            yield recognizer
            recognizer.save(path)

    def save(self, path: FilePath, compact: bool = False) -> None:
        """`compact` leaves out the enrolment features, which only later changes need."""
        try:
            build(self.system.spec())
        except InputError as error:
            raise InputError(f"{path} is not written, since it could not be loaded again: {error}") from None
        self.system.save(as_path(path), takes=not compact)

    @property
    def entries(self) -> list[Entry]:
        """The (speaker, phrase) pairs that are enrolled."""
        return list(self.system.entries)

    def enroll(
        self, source: FilePath | TakesByName, sample_rate: int | None = None, replace_existing: bool = False
    ) -> None:
        """Add a folder of speakers, a manifest, or takes by speaker or by (speaker, phrase).

        A manifest's test rows are left out. `sample_rate` is that of any tensors.
        """
        if isinstance(source, Mapping):
            rows = labelled_recordings(source, sample_rate)
            places = {row.source.parent for row in rows if isinstance(row.source, Path)}
        else:
            rows, places = read_recordings(as_path(source)), {as_path(source)}
        new, others, dev = (
            [r for r in rows if (r.split or "enroll") == s] for s in ("enroll", "background", "dev")
        )
        entries = {row.entry for row in new}
        self._check_names(entries, replace_existing)
        with self._changing() as system:
            if others and not (system.pooled and system.needs("background_settings") and system.takes):
                if system.needs("background_settings"):
                    log.warning("the background rows are not used: the model has its background already")
                others = []
            system.synthetic |= any(map(is_synthetic, places))
            takes, background, dev_takes = _features(system, new, others, dev if system.takes else [])
            if system.takes is None:
                system.append(takes)
            else:
                kept = system.takes.where(lambda take: take.entry not in entries)
                system.train_on(kept + takes, background)
                system.find_thresholds(background, dev_takes)

    def remove(self, speaker: str, phrase: str | None = None) -> None:
        """Remove a speaker, or one of their passwords, with their names, features and templates."""
        gone = {self.system.entries[index] for index in self._claimed(speaker, phrase)}
        if len(gone) < len(self.system.entries):
            with self._changing() as system:
                system.drop(gone)
        else:
            self.system = self.system.blank() if self.system.pooled else self.system.without_speakers()

    def adapt_environment(self, recordings: Sequence[Audio], sample_rate: int | None = None) -> None:
        """Move the background to where `recordings` were made. Entries stay; thresholds no longer hold."""
        if not (rows := as_recordings(recordings, sample_rate)):
            raise InputError("there are no recordings of the new environment")
        with self._changing() as system:
            system.model.adapt_environment(system.features(rows).batches(system.device))
            system.decision.forget()
            system.no_threshold = "the background has moved to a new environment"

    def identify(
        self, recordings: Audio | Sequence[Audio], sample_rate: int | None = None, closed_set: bool = False
    ) -> list[Match]:
        """The best entry for each recording, or unknown if it is no better than a stranger's best.

        With `closed_set`, or without a threshold, the best entry is named whatever its score.
        """
        if not self.system.entries:
            raise InputError("nobody is enrolled")
        rows, everyone = as_recordings(recordings, sample_rate), range(len(self.system.entries))
        named_anyway = closed_set or self.system.decision.threshold() is None
        matches = best_matches(self.system, rows, everyone) if rows else []
        return [m if m.accepted or (named_anyway and m.score is not None) else m.unknown() for m in matches]

    def verify(
        self, recording: Audio, speaker: str, phrase: str | None = None, sample_rate: int | None = None
    ) -> Match:
        """Is this the speaker? Without `phrase`, any of their passwords will do."""
        rows = as_recordings([recording], sample_rate)
        return best_matches(self.system, rows, self._claimed(speaker, phrase))[0]

    @contextmanager
    def _changing(self) -> Iterator[System]:
        """A copy that replaces the system if the change succeeds. It shares the takes, which never change."""
        draft = copy.deepcopy(self.system, {id(self.system.takes): self.system.takes})
        with torch.no_grad(), full_precision(draft.device):
            yield draft
        self.system = draft

    def _check_names(self, entries: set[Entry], replace_existing: bool) -> None:
        if not entries:
            raise InputError("there is nothing to enrol")
        if len({phrase is None for _, phrase in [*entries, *self.system.entries]}) > 1:
            raise InputError("takes with a phrase and takes without one cannot share a model")
        if (repeated := entries & set(self.system.entries)) and not replace_existing:
            more = f" (and {len(repeated) - 1} more)" * (len(repeated) > 1)
            raise InputError(
                f"{describe(min(repeated))} is already enrolled{more}; "
                "ask for replacement with --replace, or replace_existing=True"
            )

    def _claimed(self, speaker: str, phrase: str | None) -> list[int]:
        claim = as_entry(speaker, phrase)
        found = [
            place
            for place, entry in enumerate(self.system.entries)
            if entry == claim or (phrase is None and entry[0] == claim[0])
        ]
        if not found:
            raise InputError(f"{describe(claim)} is not enrolled")
        return found


def load_run(path: Path) -> System:
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise InputError(
            f"{path} has no {MODEL_FILE}; give the folder of a finished run, or of a sweep's job"
        )
    return System.load(path / MODEL_FILE if path.is_dir() else path)


def _features(
    system: System, new: list[Recording], background: list[Recording], dev: list[Recording]
) -> tuple[Takes, Takes | None, Takes | None]:
    """The features of the three splits. One error lists the bad files of all, whatever is wrong with each."""
    check = SpeechCheck()
    with system.listing_faults(new + background + dev):
        found = (
            system.enrolment_features(new, probe_all(new), system.extractor(inspect=check)),
            system.features(background, training=True) if background else None,
            system.features(dev) if dev else None,
        )
    if doubtful := [row for row in new if check.fault(row)]:
        first = f"{doubtful[0].describe()}: {check.fault(doubtful[0])}"
        log.warning("%d of %d enrolment takes may not be speech, such as %s", len(doubtful), len(new), first)
    return found
