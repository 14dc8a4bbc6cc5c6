"""`spkrec compare` and the error analysis of `spkrec evaluate`, on other tools' files."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import det_curve

from spkrec import metrics
from spkrec.cli import main
from spkrec.reporting.det import Curve, overlaid, probit

TRUE, CLAIMED = np.indices((12, 5, 12))[[0, 2]].reshape(2, -1)
TESTS = [f"s{true}/{index // 12 % 5}" for index, true in enumerate(TRUE)]
TARGET = TRUE == CLAIMED
NOISE = np.random.default_rng(0).normal(size=len(TRUE))
GOOD, POOR = NOISE + 3 * TARGET, NOISE + TARGET


@pytest.fixture
def spkrec(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        assert main(list(words)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return command


def write(name, scores, suffix=".wav", target=TARGET, rows=slice(None)):
    labels = np.where(target, "target", "nontarget")
    lines = [
        f"s{c} {t}{suffix} {s} {label}\n"
        for c, t, s, label in zip(CLAIMED, TESTS, scores, labels, strict=True)
    ]
    Path(name).write_text("".join(lines[rows]))
    return name


def test_trials_are_matched_by_name(spkrec):
    files = write("good", GOOD), write("poor", POOR), write("reordered", GOOD, "", rows=slice(None, None, -1))
    found = spkrec("compare", *files, "--json")
    assert [system["name"] for system in found["systems"]] == list(files)
    eers = [metrics.eer(scores[TARGET], scores[~TARGET]) for scores in (GOOD, POOR, GOOD)]
    assert [system["eer"] for system in found["systems"]] == eers
    assert found["systems"][0]["eer_interval"] == spkrec("evaluate", "good", "--json")["eer_interval"]
    gap, none, _ = (row for row in found["differences"] if row["metric"] == "eer")
    assert gap.keys() == {"a", "b", "metric", "difference", "low", "high"}
    assert (gap["a"], gap["b"], gap["difference"]) == ("good", "poor", eers[0] - eers[1])
    assert gap["low"] < gap["difference"] < gap["high"] < 0
    assert (none["low"], none["high"]) == (0, 0)


def test_lists_that_do_not_match_are_refused_unless_a_key_picks_shared_trials(spkrec):
    write("good", GOOD)
    assert "has 708 trials and good has 720" in spkrec(
        "compare", "good", write("few", POOR, rows=slice(-12)), status=2
    )
    assert "has no score for" in spkrec("compare", "good", write("others", POOR, "x.wav"), status=2)
    relabelled = write("relabelled", POOR, target=np.r_[False, TARGET[1:]])
    assert "whether `s0 s0/0.wav` is a target" in spkrec("compare", "good", relabelled, status=2)
    found = spkrec("compare", "good", "few", "--trials", "few", "--json")
    assert [system["trials"] for system in found["systems"]] == [708, 708]


def test_scores_without_names_are_matched_by_line_and_get_no_interval(spkrec):
    for name, scores, target in (
        ("a", GOOD, TARGET),
        ("b", POOR, TARGET),
        ("c", POOR, TARGET[::-1][np.r_[1:720, 0]]),
    ):
        Path(name).write_text(
            "score,target\n" + "".join(f"{s},{t:d}\n" for s, t in zip(scores, target.tolist(), strict=True))
        )
    assert spkrec("compare", "a", "b", "--json")["differences"][0]["low"] is None
    assert "line by line" in spkrec("compare", "a", "c", status=2)


def test_tables_keep_users_text_and_figures_fit_a_column(spkrec):
    names = "--name", r"[a_b] & 5% \x", "--name", "=c|$d^$ <b>"
    spkrec("compare", write("good", GOOD), write("poor", POOR), *names, "--out", "paper")
    assert r"{[}a\_b{]} \& 5\% \textbackslash{}x & " in Path("paper/systems.tex").read_text()
    assert r"| =c\|\$d^\$ \<b\> |" in Path("paper/differences.md").read_text(encoding="utf-8")
    with Path("paper/systems.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows[1]["name"] == "'=c|$d^$ <b>" and float(rows[0]["eer_low"]) < float(rows[0]["eer_high"])
    assert Image.open("paper/det.png").width == pytest.approx(3.3 * 300, abs=1)
    assert b"/Type3" not in Path("paper/det.pdf").read_bytes()


def test_a_det_curve_holds_the_points_of_scikit_learn_and_stops_where_they_do():
    scores = GOOD.round(1)
    curve = Curve.of(scores[TARGET], scores[~TARGET])
    reference = np.stack(det_curve(TARGET, scores)[:2], 1)
    inside = reference[((reference > 0) & (reference < 1)).all(1)]
    assert (
        np.abs(np.stack(curve, 1)[:, None] - reference)
        .sum(2)
        .min(1)[curve.false_accept < inside[:, 0].max()]
        .max()
        < 1e-9
    )
    (axes,) = overlaid({"good": curve, "perfect": Curve.of([1, 2], [0])}).axes
    assert axes.lines[0].get_xydata().min(0) == pytest.approx(probit(inside.min(0)))
    assert not len(axes.lines[1].get_xydata())


def test_a_breakdown_gives_each_groups_own_metrics(spkrec):
    quiet = TRUE < 6
    write("scores", np.where(quiet, GOOD, POOR))
    rows = {
        f"audio/{test}.flac,{'quiet' if q else 'loud'},{true}\n"
        for test, q, true in zip(TESTS, quiet, TRUE, strict=True)
    }
    Path("tests.csv").write_text("path,room,age\n" + "".join(rows))
    by = "--by", "room", "--by", "age", "--by", "speaker"
    groups = spkrec("evaluate", "scores", "--recordings", "tests.csv", *by, "--json", "--out", "out")["by"]
    assert groups["room"]["quiet"]["eer"] == metrics.eer(GOOD[quiet & TARGET], GOOD[quiet & ~TARGET])
    assert groups["room"]["loud"]["accuracy"] < groups["room"]["quiet"]["accuracy"]
    assert list(groups["age"]) == ["0 to 2", "3 to 5", "6 to 8", "9 to 11"]
    assert groups["speaker"]["s0"]["accuracy"] is None
    assert len(Path("out/breakdown.csv").read_text().splitlines()) == 1 + 2 + 4 + 12
    assert "no column 'sex'" in spkrec("evaluate", "scores", "--by", "sex", status=2)


@pytest.mark.parametrize(
    ("first", "step", "label"), [(20240101, 1, "20240101 to 20240103"), (1, 1e-7, "1 to 1.0000002")]
)
def test_quarters_of_numbers_that_differ_only_in_late_digits_stay_apart(spkrec, first, step, label):
    write("scores", GOOD)
    rows = {f"{test}.wav,{first + step * true}\n" for test, true in zip(TESTS, TRUE, strict=True)}
    Path("tests.csv").write_text("path,date\n" + "".join(rows))
    groups = spkrec("evaluate", "scores", "--recordings", "tests.csv", "--by", "date", "--json")["by"]["date"]
    assert [group["trials"] for group in groups.values()] == [len(GOOD) // 4] * 4
    assert next(iter(groups)) == label


def test_the_worst_speaker_and_recording_come_first(spkrec):
    mislabelled = np.array(TESTS) == "s7/2"
    scores = NOISE + 20 * np.where(mislabelled, CLAIMED == 3, TARGET)
    found = spkrec("evaluate", write("scores", scores), "--worst", "2", "--json")
    assert found["worst_speakers"][0]["speaker"] == "s7"
    worst = found["worst_recordings"][0]
    assert (worst["path"], worst["target"], worst["rival"], worst["misses"]) == ("s7/2.wav", "s7", "s3", 1)
