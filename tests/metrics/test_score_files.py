import csv
import json

import polars as pl
import pytest

from spkrec.cli.evaluate import evaluate
from spkrec.errors import InputError
from spkrec.evaluation.score_files import read_scores, write_table

EXPECTED = [(1.5, True), (-0.25, False), (2.0, False)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="scores[1].txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def test_names_survive_a_round_trip(tmp_path):
    names = ["007", "NA", "=1+1", "'=x", "-", 'a,"b"', "سمير", "#1", "two\nlines"]
    trials = pl.DataFrame({"speaker": names, "score": [-float("inf")] + [0.1 + 0.2] * 8})
    trials = trials.with_columns(phrase=None, target=pl.col("speaker") == "NA", extra=3)
    write_table(trials, tmp_path / "scores.csv")
    columns = ["speaker", "score", "phrase", "target"]
    assert read_scores(tmp_path / "scores.csv").select(columns).rows() == trials.select(columns).rows()
    with (tmp_path / "scores.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["speaker"], row["target"], row["extra"]) for row in csv.DictReader(file)]
    assert rows[:3] == [("007", "0", "3"), ("NA", "1", "3"), ("'=1+1", "0", "3")]


@pytest.mark.parametrize(
    "content",
    [
        "score,target\n1.5,1\n-0.25,0\n2,0",
        "\ufeffScore; Label ;;\r\n1,5;TRUE;;\r\n;;;\r\n-0,25;FALSE;;\r\n\r\n2;FALSE;;\r\n",
        "Score and label list,,\n\nnote,LLR,key\nx,1.5,target\ny, −0.25 ,nontarget\n,2e0,nontarget\n",
        "score,target\n\n1.5,1\n-0.25,0\n2,0",
        'score,target\n"1,5",1\n"-0,25",0\n2,0',
        "modelid\tsegmentid\tLLR\ttargettype\na b\tx\t1.5\ttarget\nb\tx\t-0.25\timp\nc\tx\t2\timp\n",
        "enrol test score label\na x 1.5 1\nb x -0.25 0\nc x 2 0\n",
        "# by hand\na  x 1.5\ttarget\n\n b x -0.25 nontarget \nc x 2 nontarget\n",
        "\ufeff1 7 8 1.5\n0 7 9 -0.25\n0 7 1 2\n",
        "1.5 target\n-0.25 nontarget\n2 nontarget\n",
        "Title\rscore,target\r1.5,1\r-0.25,0\r2,0\r",
        "1,1.5\n0,-0.25\n0,2\n",
    ],
)
def test_layouts_with_labels(saved, content):
    assert read_scores(saved(content)).select("score", "target").rows() == EXPECTED


@pytest.mark.parametrize("key", ["a x target\nb x nontarget\nb y nontarget\n", "1 a x\n0 b x\n0 b y\n"])
@pytest.mark.parametrize(
    "scores",
    [
        "a x 1.5\nb x -0.25\nb y 2\n",
        "b y 2\nunlisted x 9\na x 1.5\nb x -0.25\nb y 2\n",
        "1.5 a x\n-0.25 b x\n2 b y\n",
        "enrol,test,score\nb,x,-0.25\na,x,1.5\nb,y,2\n",
    ],
)
def test_scores_with_a_key(saved, scores, key):
    assert read_scores(saved(scores), saved(key, "key")).select("score", "target").rows() == EXPECTED


def test_voxceleb_files_are_grouped_by_speaker(saved):
    trials = read_scores(saved("1 id1/a/1.wav id1/b/1.wav 0.5\n0 id1/c/1.wav id2/b/1.wav 0.1\n"))
    assert trials["speaker"].to_list() == ["id1", "id1"]


def test_missing_scores_are_invalid(saved):
    trials = read_scores(saved("score,target\nnan,1\n,0\nNA,0\n-inf,1\n"))
    assert trials["score"].to_list() == [-float("inf")] * 4


@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        ("", None, "is empty"),
        ("score,target\n", None, "no trials"),
        ("score,target\n1,1\n".encode("utf-16"), None, "UTF-8"),
        ("just some words\n", None, "expected a header"),
        ("a x 1.5\n", None, "--trials"),
        ("score,target\n1,1\n\nhigh,0\n", None, "line 4: expected a number, found 'high'"),
        ("score,target\n1,maybe\n", None, "line 2: expected a label"),
        ("score,target\n1,1\n0,5,0\n", None, "line 3: it has more cells"),
        ("score\ttarget\n0.5\t1\n1,234\t0\n", None, "line 3: expected a number"),
        ("a x 1.5\nb x\n", "1 a x\n0 b x\n", "line 2: expected a number"),
        ("a x 1.5\n", "1 a x\n0 b x\n", "no score for 1 of the 2 trials .* `b x` on line 2"),
        ("a x 1.5\na x 2.5\n", "1 a x\n", "different scores for the trial `a x`"),
        ("1.5 1\n", "1 a x\n", "needs an enrolment and a test name"),
    ],
)
def test_bad_files_are_refused_in_one_line(saved, scores, key, message):
    with pytest.raises(InputError, match=message) as caught:
        read_scores(saved(scores), key and saved(key, "key"))
    assert "\n" not in str(caught.value)


def test_the_command_prints_and_saves(saved, tmp_path, capsys):
    scores = saved("score,target,corpus\n1,1,synthetic\n3,1,synthetic\n0,0,synthetic\n2,0,synthetic\n")
    assert evaluate(scores, None, tmp_path / "out", calibrated=False, as_json=True) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["eer"] == 0.25
    assert printed == json.loads((tmp_path / "out/metrics.json").read_text())
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"det.png", "score_histogram.png"}
    evaluate(scores, None, None, calibrated=True, as_json=False)
    table = capsys.readouterr().out
    assert "25.00" in table and "act_dcf" in table and "synthetic" in table
