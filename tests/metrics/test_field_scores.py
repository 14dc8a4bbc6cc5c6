"""Scores and keys as other tools write them, through the command."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from spkrec import metrics
from spkrec.cli import main
from spkrec.data import load_corpus
from spkrec.errors import InputError
from spkrec.evaluation.score_files import read_scores
from spkrec.lists import tables

BOB = "0 0 p1 5.5\n0 1 p2 -4.5\n1 0 p1 -5.5\n1 1 p2 4.5\n"
NIST_KEY = "modelid\tsegmentid\tside\ttargettype\nm\ts.sph\ta\ttarget\nm\ts.sph\tb\tnontarget\n"


@pytest.fixture(params=["rows", "polars"])
def saved(request, tmp_path, monkeypatch):
    """Each test runs as for a small file and as for a large one."""
    if request.param == "polars":
        monkeypatch.setattr(tables, "LARGE_BYTES", 0)

    def save(text, name="scores.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def command(capsys):
    def run(*arguments):
        """The metrics, or None after an error, and what went to stderr."""
        status = main(["evaluate", "--json", *map(str, arguments)])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else None, err

    return run


@pytest.mark.parametrize(
    ("text", "cause", "columns"),
    [
        (BOB, "bob's", "claimed,true,probe,score"),
        ("ann ann p1 2\nann cy p2 -1\n", "bob's", "speaker,true_speaker,path,score"),
        ("ann m ann p1 2.5\nann m bob p2 0.5\n", "expected a header", "enrol,_,true_speaker,test,score"),
        ("LA_1 - bonafide 2.5\nLA_2 A07 spoof -1\n", "ASVspoof", "test,attack,label,score"),
        ("bonafide target 2.5\nbonafide nontarget 1\nA07 spoof 0\n", "ASVspoof", "_,label,score"),
        ("S1 E1 bonafide target 0.9\nS1 E2 A09 spoof 0.4\n", "SASV", "enrol,test,_,label,score"),
        ("test,key,score\nE1,target,0.9\nE2,spoof,0.4\n", "count spoofs as non-targets", "test,label,score"),
        ("1 1\n0 0\n", "score,target or target,score", "score,label"),
        ("1 7 1 3.5\n0 7 0 2.5\n", "could be", "label,enrol,test,score"),
        ("sim,label\n2,1\n1,0\n", "expected a header", "sim=score"),
        ("score,label,key\n2,1,0\n1,0,1\n", "two columns", "key=_"),
    ],
)
def test_unclear_columns_are_refused_and_then_read_by_name(saved, command, text, cause, columns):
    results, error = command(saved(text))
    assert results is None and cause in error and "--columns" in error and error.count("\n") == 1
    results, _ = command(saved(text), "--columns", columns)
    assert results["eer"] == results["eer_interpolated"] == 0


def test_a_key_s_columns_can_be_named_too(saved, command):
    key = saved("S1 E1 - bonafide\nS1 E2 A07 spoof\n", "key")
    arguments = saved("E2 -3\nE1 4\n"), "--columns=test,score", "--trials", key
    assert "--trial-columns" in command(*arguments)[1]
    assert command(*arguments, "--trial-columns", "enrol,test,_,label")[0]["eer"] == 0


@pytest.mark.parametrize(
    "scores",
    [
        "modelid\tsegmentid\tside\tLLR\nm\ts\tb\t-3\nm\ts\ta\t4\n",
        "enrol,test,channel,score\nm,s.sph,0,4\nm,s.sph,1,-3\n",
        "m calls/s.wav:A 4\nm calls/s.wav:B -3\n",
    ],
)
def test_both_sides_of_a_segment_are_trials(saved, scores):
    trials = read_scores(saved(scores), saved(NIST_KEY, "key"))
    assert trials.select("score", "target").rows() == [(4, True), (-3, False)]


@pytest.mark.parametrize(
    ("scores", "key", "cause"),
    [
        ("m s.sph 4\n", NIST_KEY, "needs a `side` column"),
        ("m a/x.wav 1.5\nm b/x.wav 2.5\n", "m x target\n", "any of 2 recordings"),
        ("m utt.1 1.5\n", "m utt.2 target\n", "no score"),
        ('enrol,test,score\n"m,x,1.5\nm",y,2\n', "m x target\n", "line 2: a quote may be unclosed"),
        ("m x 1.5\n", "1 m x\n0 m x y\n", "line 2: it has more cells"),
    ],
)
def test_scores_that_do_not_fit_their_key_are_refused(saved, scores, key, cause):
    with pytest.raises(InputError, match=cause):
        read_scores(saved(scores), saved(key, "key"))


@pytest.mark.parametrize(
    "key",
    [
        "ann-enroll test/ann-1.wav 1\nann-enroll test/bob-1.wav 0\n",
        "ann-enroll ann-1 0.1 target\nann-enroll bob-1 0.9 nontarget\n",
        "ann-enroll ann-1 tgt\nann-enroll bob-1 imp\n",
        '1 "enroll/ann-enroll.flac" test\\ann-1.flac\n0 enroll/ann-enroll.flac ./test/bob-1.flac\n',
        "Trials\n\nLabel;Enrol;Test\nTRUE;ann-enroll;ann-1\nFALSE;ann-enroll;bob-1\n",
    ],
)
def test_run_and_evaluate_read_a_list_alike(saved, tmp_path, key):
    for seed, name in enumerate(["enroll/ann-enroll", "test/ann-1", "test/bob-1"]):
        (path := tmp_path / f"eval/{name}.flac").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, 3200), 16000)
    corpus = load_corpus(tmp_path / "eval", seed=0, trials=saved(key, "key"))
    trials = [(entry[0], corpus.split("test")[test].key, target) for entry, test, target in corpus.trials]
    assert [trial[1:] for trial in trials] == [("test/ann-1.flac", True), ("test/bob-1.flac", False)]
    scores = saved("".join(f"{enrol} {test} {target + 0.5}\n" for enrol, test, target in trials[::-1]))
    assert read_scores(scores, tmp_path / "key").select("speaker", "path", "target").rows() == trials


def test_stray_quotes_and_repeated_headers_lose_no_trial(saved):
    header = "note,score,label\n"
    for notes in (('"a', "b", 'c"'), ("a", "b", "c")):
        text = header + "{},3,1\n{},2,0\n".format(*notes) + header + f"{notes[2]},1,0\n"
        assert read_scores(saved(text))["score"].to_list() == [3, 2, 1]


def test_the_prior_and_a_reversed_sign(saved, command):
    rng = np.random.default_rng(0)
    classes = {"tgt": rng.normal(2, 1, 200), "imp": rng.normal(0, 1, 900)}

    def scores(sign):
        return saved("".join(f"{sign * score} {label}\n" for label in classes for score in classes[label]))

    results, note = command(scores(1), "--p-target", 0.3)
    assert results["min_dcf"] == metrics.min_dcf(*classes.values(), 0.3) != metrics.min_dcf(*classes.values())
    assert results["eer"] < results["eer_interpolated"] < 0.2 and not note
    results, note = command(scores(-1))
    assert results["eer_interpolated"] > 0.8 and "sign looks reversed" in note
    assert not command(saved("NA 1\nNA 1\n2.5 1\n1.5 0\n"))[1]
    assert "--p-target" in command(scores(1), "--p-target", 5)[1]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no EPIPE")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_the_command_quietly(tmp_path, options):
    (tmp_path / "scores").write_text("1.5 1\n0.5 0\n")
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "spkrec", "evaluate", tmp_path / "scores", *options]
    ended = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")
