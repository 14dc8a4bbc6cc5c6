"""The README's accuracy figures, measured again on the real corpora."""

import re
from pathlib import Path

import pytest

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
# How many points worse a figure may come out on another CPU. One test of a list is up to 1.4 points.
MARGINS = {"accuracy": 3.0, "eer": 0.6, "rate": 4.0}


def printed(row):
    """The percentages in the last cell of the table's row that holds these words."""
    (line,) = (line for line in README.splitlines() if line.startswith("|") and row in line)
    return [float(figure) for figure in re.findall(r"([\d.]+) %", line.split("|")[-2])]


@pytest.fixture
def measure(run, corpora):
    def metrics(manifest, *words):
        defaults = ["figures=false", f"data.path={corpora / manifest}"]
        found = run(*words, defaults=defaults).metrics
        return {name: 100 * value for name, value in found.items() if isinstance(value, float)}

    return metrics


def test_speakers_across_chapters(measure):
    accuracy, eer = printed("from another chapter")
    found = measure("librispeech/cross_chapter.csv", "experiment=speaker", "background=shipped")
    assert found["accuracy"] >= accuracy - MARGINS["accuracy"] and found["eer"] <= eer + MARGINS["eer"]


def test_speakers_by_telephone(measure):
    (accuracy,) = printed("by telephone")
    words = "experiment=speaker_telephone", "channel.snr_db=10", "decision.false_accept=null"
    assert measure("librispeech/same_chapter.csv", *words)["accuracy"] >= accuracy - MARGINS["accuracy"]


def test_passwords(measure):
    eer, genuine, impostors = printed("Spoken passwords")
    found = measure("arabic-commands/passwords.csv", "experiment=password")
    assert found["eer_impostor_correct"] <= eer + MARGINS["eer"]
    assert 100 - found["miss_rate"] >= genuine - MARGINS["rate"]
    assert found["false_accept_impostor_correct"] <= impostors + MARGINS["eer"]


def test_the_lips_gate(measure):
    genuine, dubbed = printed("over other video")
    found = measure("grid-video/passwords.csv", "experiment=password_video")
    assert found["passed_sync_score_target"] >= genuine - 2 * MARGINS["rate"]
    assert found["passed_sync_score_dubbed"] <= dubbed + MARGINS["rate"]
