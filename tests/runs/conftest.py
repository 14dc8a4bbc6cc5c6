"""`spkrec run` in this process, on corpora small enough to take a fraction of a second."""

import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spkrec.cli import main
from spkrec.data.synthetic import load_synthetic

QUICK = ["figures=false", "decision.false_accept=null", "trainer.accelerator=cpu"]


@dataclass
class Job:
    folder: Path

    @property
    def record(self):
        return json.loads((self.folder / "job.json").read_text())

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def scores(self):
        return pl.read_csv(self.folder / "scores.csv")

    @property
    def events(self):
        return EventAccumulator(str(self.folder)).Reload()


@dataclass
class Outcome(Job):
    status: int
    out: str
    err: str

    @property
    def jobs(self):
        """A sweep's jobs, in the order that they last started."""
        jobs = [Job(path.parent) for path in self.folder.glob("*/job.json")]
        return sorted(jobs, key=lambda job: job.record["started"])


class Manifest:
    """A copy of the corpus that a test may edit."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "manifest.csv"
        with self.path.open(newline="") as file:
            self.rows = list(csv.DictReader(file))

    def write(self, rows, name="manifest.csv"):
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return f"data.path={self.folder / name}"

    def split(self, name):
        return [row for row in self.rows if row["split"] == name]


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """6 speakers with 3 enrolment takes and a test each, and 6 in the background."""
    folder = tmp_path_factory.mktemp("voices")
    corpus = load_synthetic(folder, seed=0, speakers=6, background_speakers=6, takes=4, seconds=1.0)
    return corpus.recordings[0].source.parents[1]


@pytest.fixture(scope="session")
def easy(distinct_voices, tmp_path_factory):
    """The override for 6 speakers with 18 tests in all, of which chance would name 3."""
    sizes = {"speakers": 6, "background_speakers": 16, "takes": 10, "seconds": 1.0}
    corpus = distinct_voices(tmp_path_factory.mktemp("easy"), seed=0, **sizes)
    return f"data.path={corpus.recordings[0].source.parents[1] / 'manifest.csv'}"


@pytest.fixture
def manifest(voices, tmp_path):
    return Manifest(Path(shutil.copytree(voices, tmp_path / "corpus")))


@pytest.fixture
def run(voices, tmp_path, monkeypatch, capfd):
    """Runs the command with its own cache. `defaults` replaces the corpus and the settings that save time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPKREC_CACHE", raising=False)

    def command(*words, into="out", defaults=(*QUICK, f"data.path={voices / 'manifest.csv'}"), status=0):
        given = {word.partition("=")[0] for word in words}
        kept = [word for word in defaults if word.partition("=")[0] not in given]
        code = main(["run", *kept, f"hydra.run.dir={into}", f"hydra.sweep.dir={into}", *words])
        outcome = Outcome(tmp_path / into, code, *capfd.readouterr())
        assert code == status, outcome.err
        return outcome

    return command


@pytest.fixture
def calls(monkeypatch):
    """Lists the arguments of every call to a function from now on."""

    def watch(owner, name):
        seen, original = [], getattr(owner, name)

        def watched(*args, **options):
            seen.append(args)
            return original(*args, **options)

        monkeypatch.setattr(owner, name, watched)
        return seen

    return watch
