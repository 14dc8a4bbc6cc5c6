"""Enrol, identify and verify from Python, with files or tensors."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from spkrec import storage
from spkrec.component import build
from spkrec.data.corpus import is_synthetic, read_recordings
from spkrec.data.recording import Entry
from spkrec.errors import InputError
from spkrec.recognizer import model_files, shipped
from spkrec.recognizer.background import Background
from spkrec.recognizer.embeddings import embeddings
from spkrec.recognizer.enrolling import of_split, with_enrolled
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.held_out import with_thresholds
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
from spkrec.recognizer.matching import Match, best_matches
from spkrec.recognizer.streams import extract, listing_faults
from spkrec.recognizer.system import System
from spkrec.setups import experiment_config, system_spec

Device = torch.device | str | None

log = logging.getLogger(__name__)


class Recognizer:
    """A system that people enrol in. Build it from a shipped experiment's name, or from a `System`.

    An experiment starts on the background that ships with it, unless it has none or `pooled` is asked for.
    The background is then fitted to those who enrol. A change that fails leaves the recognizer as it was.
    """

    def __init__(
        self,
        setup: str | System | Background | Gallery = "speaker",
        device: Device = None,
        pooled: bool = False,
    ) -> None:
        if isinstance(setup, str):
            trained = setup in shipped.names() and not pooled
            setup = shipped.load(setup) if trained else build(system_spec(experiment_config(setup)))
        if isinstance(setup, System):
            setup = Background.untrained(setup)
        self.gallery = setup if isinstance(setup, Gallery) else Gallery.on(setup)  # type: ignore[arg-type]
        if device is not None:
            self.to(device)

    @classmethod
    def load(cls, path: FilePath, device: Device = None) -> "Recognizer":
        return cls(model_files.load(as_path(path)), device)

    @classmethod
    def from_run(cls, folder: FilePath, device: Device = None) -> "Recognizer":
        """Nobody enrolled, but the set-up, background and threshold of a run or of another model file."""
        run = model_files.load_run(as_path(folder))
        if run.in_background():
            log.warning("%s: only its set-up is reused, since its background holds its own speakers", folder)
            return cls(run.system.untrained(), device)
        background = run.as_background()
        background.system.decision.travel()
        if run.background.pooled:  # nothing that stands for the run's speakers is passed on
            background = replace(background, people=frozenset(), recordings=frozenset())
        return cls(background, device)

    @classmethod
    @contextmanager
    def edit(cls, path: FilePath, device: Device = None) -> Iterator["Recognizer"]:
        """Load, change and save a model file, while other processes that would change it wait."""
        storage.require(as_path(path))
        with storage.lock(as_path(path)):
            recognizer = cls.load(path, device)
            yield recognizer
            recognizer.save(path)

    def save(self, path: FilePath, compact: bool = False, like: FilePath | None = None) -> None:
        """`compact` leaves out the enrolment features. A new file gets the permissions of the file `like`."""
        try:
            build(self.system.spec())
        except InputError as error:
            raise InputError(f"{path} is not written, since it could not be loaded again: {error}") from None
        gallery = replace(self.gallery, takes=None) if compact else self.gallery
        model_files.save(gallery, as_path(path), None if like is None else as_path(like))

    def to(self, device: torch.device | str) -> "Recognizer":
        """Compute on this device from now on."""
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:  # a torch that is built without CUDA asserts
            raise InputError(f"the device {device} cannot be used: {str(error).splitlines()[0]}") from None
        self.system.to(torch.device(device))
        return self

    @property
    def system(self) -> System:
        """The module that does the work, with the enrolled entries in it."""
        return self.gallery.system

    @property
    def entries(self) -> list[Entry]:
        """The (speaker, phrase) pairs that are enrolled."""
        return list(self.gallery.entries)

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
        self._check_names({row.entry for row in of_split(rows, "enroll")}, replace_existing)
        synthetic = self.gallery.synthetic or any(map(is_synthetic, places))
        self.gallery = replace(with_enrolled(self.gallery, rows), synthetic=synthetic)

    def remove(self, speaker: str, phrase: str | None = None) -> None:
        """Remove a speaker, or one of their passwords, with their names, features and templates."""
        gallery, fitter = self.gallery, Fitter()
        gone = {gallery.entries[index] for index in self._claimed(speaker, phrase)}
        if len(gone) < len(gallery.entries):
            self.gallery = with_thresholds(gallery.remove(gone, fitter), fitter)
        elif gallery.background.pooled or gallery.in_background():
            self.gallery = Gallery.on(Background.untrained(self.system.untrained()))
        else:
            self.gallery = Gallery.on(gallery.as_background())

    def adapt_environment(self, recordings: Iterable[Audio], sample_rate: int | None = None) -> None:
        """Move the background to where `recordings` were made. Entries stay; thresholds no longer hold."""
        if not (rows := as_recordings(recordings, sample_rate)):
            raise InputError("there are no recordings of the new environment")
        self.gallery = self.gallery.adapted(extract(self.system, rows))

    def embed(
        self, recordings: Audio | Iterable[Audio], sample_rate: int | None = None, frames: bool = False
    ) -> list[Tensor]:
        """The vector (E,) of each recording or, with `frames`, its frames (T, D)."""
        found = dict(embeddings(self.system, as_recordings(recordings, sample_rate), frames))
        return [found[row] for row in range(len(found))]

    def identify(
        self, recordings: Audio | Iterable[Audio], sample_rate: int | None = None, closed_set: bool = False
    ) -> list[Match]:
        """The best entry for each recording, or unknown if it is no better than a stranger's best.

        With `closed_set`, or without a threshold, the best entry is named whatever its score.
        """
        if not self.gallery.entries:
            raise InputError("nobody is enrolled")
        rows, everyone = as_recordings(recordings, sample_rate), range(len(self.gallery.entries))
        named_anyway = closed_set or self.system.decision.threshold() is None
        matches = best_matches(self.gallery, rows, everyone) if rows else []
        return [m if m.accepted or (named_anyway and m.score is not None) else m.unknown() for m in matches]

    def verify(
        self, recording: Audio, speaker: str, phrase: str | None = None, sample_rate: int | None = None
    ) -> Match:
        """Is this the speaker? Without `phrase`, any of their passwords will do."""
        rows = as_recordings([recording], sample_rate)
        return best_matches(self.gallery, rows, self._claimed(speaker, phrase))[0]

    def match(self, first: Audio, second: Audio, sample_rate: int | None = None) -> Match:
        """Is it the same person? Each is verified against the other, and the worse answer counts."""
        system, rows = self.system, as_recordings([first, second], sample_rate)
        if system.joint or self.gallery.background.pooled or system.decision.gates:
            raise InputError("matching needs a trained background, and a set-up for speech of any text")
        nobody, answers = Gallery.on(self.gallery.as_background()), []
        for enrolled, tested in rows, rows[::-1]:
            with listing_faults(system, rows):
                takes = extract(system, [replace(enrolled, speaker=enrolled.name)], copied=[0])
            answers += best_matches(nobody.add(takes, Fitter()), [tested], [0])
        return min(
            answers, key=lambda match: (match.accepted, -math.inf if match.score is None else match.score)
        )

    def _check_names(self, entries: set[Entry], replace_existing: bool) -> None:
        if not entries:
            raise InputError("there is nothing to enrol")
        if len({phrase is None for _, phrase in [*entries, *self.gallery.entries]}) > 1:
            raise InputError("takes with a phrase and takes without one cannot share a model")
        if (repeated := entries & set(self.gallery.entries)) and not replace_existing:
            more = f" (and {len(repeated) - 1} more)" if len(repeated) > 1 else ""
            raise InputError(
                f"{describe(min(repeated))} is already enrolled{more}; "
                "ask for replacement with --replace, or replace_existing=True"
            )

    def _claimed(self, speaker: str, phrase: str | None) -> list[int]:
        claim = as_entry(speaker, phrase)
        found = [
            place
            for place, entry in enumerate(self.gallery.entries)
            if entry == claim or (phrase is None and entry[0] == claim[0])
        ]
        if not found:
            raise InputError(f"{describe(claim)} is not enrolled")
        return found
