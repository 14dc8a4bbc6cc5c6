"""One job's work: corpus, features, background, gallery, thresholds, scores."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from spkrec.data.cache import Cache
from spkrec.data.recording import Corpus, Probe, Recording
from spkrec.data.store import Store
from spkrec.data.takes import Takes, person_number
from spkrec.errors import InputError, refuse_all
from spkrec.evaluation.trials import own_claims, refuse_too_many_trials, score_trials
from spkrec.recognizer import Background, Gallery, System
from spkrec.recognizer.held_out import NOT_WANTED, with_thresholds
from spkrec.recognizer.streams import edited_video, extract, gate_setters
from spkrec.training.driver import RunDriver
from spkrec.training.fitter import RunFitter
from spkrec.training.progress import track


class Run:
    """Every rank makes one, and calls `train` and `score`. It never asks which model it holds."""

    def __init__(self, system: System, corpus: Corpus, given: Background | None, driver: RunDriver) -> None:
        self.settings, self.ranks = driver.settings, driver.ranks
        self.system, self.corpus, self.given = system.to(driver.device), corpus, given
        self.store = Store(Cache(self.settings.cache), track, self.ranks)
        self.fitter = RunFitter(store=self.store, stages=driver)
        self.band = system.channel.without_noise()
        self.channel_is_clean = replace(system.channel, noisy_enrolment=False).spec() == self.band.spec()
        self.takes: dict[str, Takes] = {}
        self.timings: dict[str, float] = {}
        self.notes: list[str] = list(corpus.notes)
        self.training: list[str] = []  # what was trained, on what, and what was reused

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings[phase] = self.timings.get(phase, 0.0) + time.perf_counter() - started

    def is_noisy(self, row: Recording) -> bool:
        channel = self.system.channel
        return not self.channel_is_clean and (channel.noisy_enrolment or row.split == "test")

    def heard(self, row: Recording) -> Recording:
        return replace(
            row, seed=self.settings.seed, channel=self.system.channel if self.is_noisy(row) else self.band
        )

    def extract(self) -> None:
        """Features of every split that is used, so that all bad files are reported before any training."""
        decision, problems = self.system.decision, []
        # Together, other seeds' splits find their shards in the cache, and a list's recordings are made once.
        together = self.corpus.drawn or self.corpus.trials is not None
        groups: list[tuple[str, ...]] = [("enroll", "test")] if together else [("enroll",), ("test",)]
        if self.given.lacks(self.system) if self.given else self.system.learns:
            groups.append(("background",))
        if decision.false_accept or decision.calibrate:
            groups.append(("dev",))
        for splits in groups:
            try:
                self._extract_together(splits)
            except InputError as error:
                problems += error.problems
        refuse_all(problems, "recordings")
        given = self.given
        gates_given = given and given.system.decision.checked and given.has_thresholds_for(self.system)
        if self.system.watches and not gates_given:
            enrolment = list(map(self.heard, self.corpus.split("enroll")))
            self.takes["enroll"] += gate_setters(self.system, enrolment, self.store)

    def _extract_together(self, splits: tuple[str, ...]) -> None:
        """A test that is also an enrolment take, as in VoxCeleb's lists, shares that take's row."""
        rows: list[Recording] = []
        probes, places = [], defaultdict(list)
        enrolled: dict[tuple[Probe, bool], int] = {}
        for split in splits:
            for row, probe in zip(self.corpus.recordings, self.corpus.probes, strict=True):
                if row.split != split:
                    continue
                sound = probe, self.is_noisy(row)
                if split == "test" and sound in enrolled:
                    places[split].append(enrolled.pop(sound))
                    continue
                if split == "enroll":
                    enrolled[sound] = len(rows)
                places[split].append(len(rows))
                rows.append(self.heard(row))
                probes.append(probe)
        if not rows:
            return
        copied = places["enroll"] + places["background"]
        takes = extract(self.system, rows, probes, self.store, copied=copied)
        copies = list(range(len(rows), len(takes.rows)))
        for split in splits:
            self.takes[split] = takes.select(places[split] + ([] if split == "test" else copies))

    def train(self) -> None:
        refuse_too_many_trials(self.corpus)
        with self.timed("features"):
            self.extract()
        with self.timed("training"):
            self.fitter.reseed()
            background = self._background()
            gallery = Gallery.on(replace(background, pooled=False)).add(self.takes["enroll"], self.fitter)
        synthetic = self.corpus.synthetic or background.synthetic
        self.gallery = replace(gallery, background=background, synthetic=synthetic)
        self.notes += dict.fromkeys(note for learner in gallery.system.learners() for note in learner.notes())
        self.notes += self.fitter.stages.idle_monitors()
        if self.given and (known := _known_to(self.given, self.takes["enroll"])):
            self.notes.append(
                f"the given background was trained on the takes or under the names of {len(known)} enrolled "
                f"speakers, such as {min(known)}; if they are the same people, the results are too good"
            )

    def _background(self) -> Background:
        pooled = self.system.learns and not self.given and "background" not in self.takes
        takes = self.takes["enroll"] if pooled else self.takes.get("background", Takes())
        background = Background.fit(self.system, takes, self.fitter, self.given)
        if pooled:
            self.notes.append("there is no background split, so the background is the pooled enrolment data")
        count = len({take.origin for take in takes.rows})
        split = "enrolment" if pooled else "background"
        source = f"{count:,} {split} recordings of {len(takes.people()):,} speakers"
        fitted = {*self.fitter.trained, *self.fitter.reused}
        lent = [part.name for part in self.system.parts() if part.fit and part.name not in fitted]
        for heading, names in (
            (f"trained on {source}", self.fitter.trained),
            (f"reused from the cache, trained on {source}", self.fitter.reused),
            (f"taken from {self.settings.background}", lent),
        ):
            if names:
                self.training.append(f"{heading}: {', '.join(names)}")
        return replace(background, pooled=pooled)

    def find_thresholds(self) -> None:
        """The first rank's alone. A given background's thresholds stay as they are, unless there is `dev`."""
        decision, fitter = self.gallery.system.decision, self.fitter.for_thresholds()
        if not decision.false_accept:
            self.gallery = replace(self.gallery, no_threshold=NOT_WANTED)
        lacks_threshold = decision.false_accept and decision.threshold() is None
        lacks_calibration = decision.calibrate and not decision.calibrated
        if not (lacks_threshold or lacks_calibration or "dev" in self.takes):
            return
        with self.timed("thresholds"):
            self.gallery = with_thresholds(
                self.gallery, fitter, self.takes.get("background"), self.takes.get("dev")
            )
        if fitter.trained:
            times = fitter.trained.count(fitter.trained[-1])
            self.training.append(
                f"trained {times} more times, with speakers held out, to find thresholds "
                f"(decision.false_accept=null spares that): {', '.join(dict.fromkeys(fitter.trained))}"
            )
        if decision.false_accept and self.gallery.system.decision.threshold() is None:
            self.notes.append(f"no threshold: {self.gallery.no_threshold}")

    def score(self) -> pl.DataFrame:
        if self.ranks.first:
            self.find_thresholds()
        tests = list(map(self.heard, self.corpus.split("test")))
        with self.timed("scoring"):
            trials = score_trials(self.gallery, tests, self.takes["test"], self.store, self.corpus.trials)
        if not trials["valid"].any():
            raise InputError("every trial is invalid: the front end leaves the model too few frames to score")
        edited = edited_video(self.system, tests)
        if claims := own_claims(self.gallery, edited):
            with self.timed("features"):
                takes = extract(self.system, edited, store=self.store)
            with self.timed("scoring"):
                derived = score_trials(self.gallery, edited, takes, self.store, claims)
            derived = derived.with_columns(pl.col("recording") + len(tests))
            trials = pl.concat([trials, derived], how="diagonal")
        return trials


def _known_to(background: Background, takes: Takes) -> set[str]:
    """The people of `takes` whose name or recordings it has met."""
    named = {person for person in takes.people() if person_number(person) in background.people}
    return named | {take.person for take in takes.rows if background.was_trained_on(take.origin)}
