import json

import numpy as np
import polars as pl
import pytest

from spkrec.errors import InputError
from spkrec.evaluation.results import evaluate
from spkrec.evaluation.score_files import read_scores, write_table


def password_trials():
    """Two speakers with two phrases each, every take against every claim, and a dubbed copy of each."""
    claims = [(speaker, phrase) for speaker in ("007", "NA") for phrase in ("open", "shut")]
    kinds = {(1, 1): "target", (0, 1): "impostor_correct", (1, 0): "target_wrong", (0, 0): "impostor_wrong"}
    scores = {"target": 5.0, "impostor_correct": 1.0, "target_wrong": 5.0, "impostor_wrong": 0.0}
    rows = []
    for recording, truth in enumerate(claims):
        for claim in claims:
            kind = kinds[claim[0] == truth[0], claim[1] == truth[1]]
            rows.append((*claim, recording, kind, scores[kind], 1.0))
        rows.append((*truth, recording + 100, "dubbed", 5.0, 0.0))
    table = pl.DataFrame(
        rows, ["speaker", "phrase", "recording", "kind", "score", "sync_score"], orient="row"
    )
    passed = pl.col("sync_score") > 0.5
    return table.with_columns(
        target=pl.col("kind") == "target", passed_sync_score=passed, accepted=passed & (pl.col("score") > 2)
    )


def grid_trials(scores, truth):
    recordings, claims = np.indices(np.shape(scores)).reshape(2, -1)
    columns = {
        "speaker": [f"s{claim}" for claim in claims],
        "recording": recordings,
        "score": np.ravel(scores),
    }
    return pl.DataFrame(columns | {"target": claims == np.array(truth)[recordings]})


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_each_kind_has_its_own_figures(dtype):
    results = evaluate(password_trials().with_columns(pl.col("speaker", "phrase", "kind").cast(dtype)))
    expected = {
        "accuracy": 0.0,  # the wrong phrase ties
        "eer": 0.25,
        "eer_impostor_correct": 0.0,
        "eer_target_wrong": 0.5,
        "eer_dubbed": 0.0,
        "score_eer_dubbed": 0.5,
        "eer_frozen": None,
        "miss_rate": 0.0,
        "false_accept_target_wrong": 1.0,
        "false_accept_dubbed": 0.0,
        "false_accept_impostor": None,
        "passed_sync_score_target": 1.0,
        "passed_sync_score_dubbed": 0.0,
        "cllr": None,
        "trials": 20,
        "target_trials": 4,
    }
    assert {name: results[name] for name in expected} == pytest.approx(expected)


def test_derived_takes_are_judged_by_score_when_synchrony_is_off():
    trials = password_trials().with_columns(sync_score=np.nan, score=pl.col("target").cast(pl.Float64))
    assert evaluate(trials)["eer_dubbed"] == 0


def test_any_score_part_is_read_back_and_judged(tmp_path):
    parts = {"table_score": pl.col("target").cast(pl.Float64), "idle_score": np.nan}
    write_table(password_trials().with_columns(**parts), tmp_path / "scores.csv")
    results = evaluate(read_scores(tmp_path / "scores.csv"))
    assert [results[f"{part}_eer_dubbed"] for part in ("table", "score", "idle")] == [0, 0.5, None]


def test_the_order_of_rows_does_not_matter():
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 12
    trials = grid_trials(rng.normal(size=(60, 12)) + 2 * np.eye(12)[truth], truth)
    results = evaluate(trials, calibrated=True)
    assert results["eer_interval"][0] < results["eer"] < results["eer_interval"][1]
    assert results["accuracy_interval"][0] < results["accuracy"] < results["accuracy_interval"][1]
    shuffled = evaluate(trials.sample(fraction=1, shuffle=True, seed=0), calibrated=True)
    assert shuffled == results | {"cllr": pytest.approx(results["cllr"])}


def test_invalid_trials_lose_and_are_counted():
    trials = grid_trials([[3.0, 0.0], [0.0, 3.0], [np.nan, -np.inf]], [0, 1, 0])
    results = evaluate(trials.with_columns(valid=pl.int_range(6) != 0, accepted=True), calibrated=True)
    assert (results["accuracy"], results["invalid_trials"], results["miss_rate"]) == (1 / 3, 3, 2 / 3)
    assert json.loads(json.dumps(results, allow_nan=False)) == results


def test_unknown_speakers_count_only_in_the_open_set():
    trials = grid_trials([[3.0, 0.0], [0.0, 1.0], [4.0, 0.0], [0.0, 0.0]], [0, 1, -1, -1])
    results = evaluate(trials.with_columns(identified=pl.col("score") > 2))
    assert results["accuracy"] == 1
    assert results["open_set_accuracy"] == results["open_set_false_accept_rate"] == 0.5


def test_accuracy_needs_a_full_grid():
    trials = grid_trials(np.eye(3), [0, 1, 2])
    for partial in (trials[1:], trials[[1, 1, 2, 3, 4, 5, 6, 7, 8]], trials.select("score", "target")):
        results = evaluate(partial)
        assert (results["accuracy"], results["eer"]) == (None, 0)


def test_no_nontargets_is_refused():
    with pytest.raises(InputError, match="no non-target"):
        evaluate(password_trials().filter(pl.col("kind").is_in(["target", "dubbed"])))
