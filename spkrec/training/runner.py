"""The one pipeline: corpus, channel, features, background, enrolment, scores, metrics."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.data.recording import Corpus, Probe, Recording
from spkrec.data.takes import Takes
from spkrec.errors import InputError, refuse_all
from spkrec.evaluation.results import evaluate
from spkrec.evaluation.score_files import write_scores
from spkrec.evaluation.trials import own_claims, score_trials
from spkrec.recognizer import System
from spkrec.recognizer.api import MODEL_FILE
from spkrec.reporting.job import JobLog
from spkrec.training.driver import LightningDriver, given_backgrounds
from spkrec.training.progress import track
from spkrec.training.settings import Settings


class Run:
    """One job's work. It never asks which model it holds."""

    def __init__(
        self, settings: Settings, system: System, corpus: Corpus, given: System | None, log: JobLog | None
    ) -> None:
        """`given` lends its UBM. A rank that only helps to train has no `log`."""
        device, cache = settings.trainer.device(), settings.cache
        self.settings, self.system, self.corpus, self.log = settings, system.to(device), corpus, log
        backgrounds = given_backgrounds(given, system) if given else {}
        self.driver = LightningDriver(settings.trainer, device, cache, log, backgrounds)
        self.extractor = system.extractor(cache_dir=cache, progress=functools.partial(track, "features"))
        self.timings: dict[str, float] = {}
        self.notes: list[str] = []
        self.takes: dict[str, Takes] = {}
        system.synthetic = corpus.synthetic

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings[phase] = self.timings.get(phase, 0.0) + time.perf_counter() - started

    def through_channel(self, rows: Sequence[Recording]) -> list[Recording]:
        channel, seed = self.system.channel, self.settings.seed
        noisy = ("background", "enroll", "dev", "test") if channel.noisy_enrolment else ("test",)
        return [replace(row, seed=seed, channel=channel if row.split in noisy else None) for row in rows]

    def rows(self, split: str) -> tuple[list[Recording], list[Probe]]:
        pairs = zip(self.corpus.recordings, self.corpus.probes, strict=True)
        probes = [probe for row, probe in pairs if row.split == split]
        return self.through_channel(self.corpus.split(split)), probes

    def extract(self) -> None:
        """Features of every split that is used, so that all bad files are reported before any training."""
        system, problems = self.system, []
        unused = {
            "background": not system.needs("background_settings"),
            "dev": not (system.decision.false_accept or system.decision.calibrate),
        }
        for split in ("enroll", "test", "background", "dev"):
            rows, probes = self.rows(split)
            try:
                if split == "enroll":
                    self.takes[split] = system.enrolment_features(rows, probes, self.extractor)
                elif rows and not unused.get(split):
                    self.takes[split] = system.features(rows, probes, self.extractor, split == "background")
            except InputError as error:
                problems += error.problems
        refuse_all(problems, "recordings")

    def train(self) -> None:
        with self.timed("features"):
            self.extract()
        with self.timed("training"):
            self.system.train_on(self.takes["enroll"], self.takes.get("background"), self.driver)
        if self.system.pooled and not self.settings.background:
            self.notes.append("there is no background split, so the background is the pooled enrolment data")
        self.notes += dict.fromkeys(note for model in self.system.model.models() for note in model.notes())

    def score(self) -> pl.DataFrame:
        system, (tests, _) = self.system, self.rows("test")
        with self.timed("thresholds"):
            system.find_thresholds(self.takes.get("background"), self.takes.get("dev"), self.driver.unlogged)
        if system.decision.false_accept and system.decision.threshold() is None:
            self.notes.append(f"no threshold: {system.no_threshold}")
        progress = functools.partial(track, "scoring")
        with self.timed("scoring"):
            trials = score_trials(system, tests, self.takes["test"], self.corpus.trials, progress)
        with self.timed("features"):
            variants, probes = system.video_variants(tests, ("dubbed", "frozen", "shifted"))
            takes = system.features(variants, probes, self.extractor) if variants else None
        if takes and (claims := own_claims(system, variants)):
            with self.timed("scoring"):
                derived = score_trials(system, variants, takes, claims, progress)
            derived = derived.with_columns(pl.col("recording") + len(tests))
            trials = pl.concat([trials, derived], how="diagonal")
        return trials

    def finish(self, config: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Score the tests, write the model file and scores.csv, and return the metrics."""
        assert self.log is not None
        system, trials, synthetic = self.system, self.score(), self.corpus.synthetic
        system.save(folder / MODEL_FILE, takes=False)
        marked = trials.with_columns(corpus=pl.lit("synthetic")) if synthetic else trials
        write_scores(marked, folder / "scores.csv")
        metrics = evaluate(trials, system.decision.calibrated, self.settings.p_target)
        metrics["model_bytes"] = sum(tensor.nbytes for tensor in system.model.state_dict().values())
        metrics |= {"synthetic": synthetic, "notes": self.notes}
        self.log.results(config, metrics, self.timings, trials, self.settings.figures)
        if self.settings.figures and system.entries[0][1] is not None:
            self.show_an_alignment(self.log)
        return metrics

    def show_an_alignment(self, log: JobLog) -> None:
        from spkrec.reporting.password import password_figures

        tests, batch = self.corpus.split("test"), self.takes["test"].batches(self.system.device)[-1]
        rows = [
            (i, tests[row])
            for i, row in enumerate(batch.labels.tolist())
            if tests[row].entry in self.system.entries
        ]
        for place, test in rows[-1:]:
            one, entry = batch.select(batch.labels.new_tensor([place])), self.system.entries.index(test.entry)
            for tag, figure in password_figures(self.system.model, one, entry, test).items():
                log.image(tag, figure)
