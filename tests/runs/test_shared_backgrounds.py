"""Every fitted part is trained once, survives a kill, and can be given to another run."""

import signal

import pytest
import torch

from spkrec.models.mixtures import MixtureTraining
from spkrec.recognizer.model_files import load_run
from spkrec.steps import Compensation
from spkrec.training import checkpoints

UBM = "model=gmm_ubm", "model.components=8", "model.iterations=4"


def means(job):
    return load_run(job.folder).system.model.ubm.means


def test_jobs_that_need_the_same_ubm_train_it_once_and_all_plot_it(run, calls):
    updates = calls(MixtureTraining, "update")
    jobs = run("-m", *UBM, "model.relevance=4,16", "seed=0,1").jobs
    assert len(updates) == updates[0][0].steps
    curves = [[event.value for event in job.events.Scalars("background_em/log_likelihood")] for job in jobs]
    assert curves == [curves[0]] * 4 and curves[0][-1] > curves[0][0]
    assert not torch.equal(means(run(*UBM, "features.preemphasis=0.5", into="other")), means(jobs[0]))


def test_a_sweep_over_a_late_step_never_repeats_an_early_one(run, calls):
    fitted, transformed = calls(Compensation, "fit"), calls(Compensation, "transform")
    words = "steps=[compensation,supervector]", "steps.compensation.components=4", "model=cosine"
    first = run(*words, "steps.supervector.components=2", into="first")
    assert "trained on 24 background recordings of 6 speakers: compensation, supervector" in first.out
    transformed.clear()
    sweep = run("-m", *words, "steps.supervector.components=4,8", "steps.supervector.relevance=1,4")
    assert (len(fitted), len(transformed)) == (1, 0)
    trained = [[line for line in job.metrics["training"] if line.startswith("trained")] for job in sweep.jobs]
    assert [len(lines) for lines in trained] == [1, 0, 1, 0] and trained[0][0].endswith(": supervector")
    assert "reused from the cache" in sweep.out


def test_changed_labels_and_a_damaged_entry_are_trained_again(run, manifest, tmp_path):
    words = "model=anchor", "model.components=4"
    first = run(*words, manifest.write(manifest.rows))
    for path in tmp_path.glob(".spkrec-cache/parts/*.safetensors"):
        path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    again = run(*words, manifest.write(manifest.rows), into="again")
    assert again.metrics["training"] == first.metrics["training"] and again.scores.equals(first.scores)
    merged = [row | {"speaker": row["speaker"].replace("ground02", "ground01")} for row in manifest.rows]
    other = run(*words, manifest.write(merged), into="other")
    assert "  trained on 24 background recordings of 5" in other.out and not other.scores.equals(first.scores)


def test_a_pooled_background_says_that_thresholds_train_it_again(run, manifest):
    data = manifest.write([row for row in manifest.rows if row["split"] != "background"])
    assert "trained 6 more times" in run(*UBM, data, "decision.false_accept=0.1").out


def test_training_resumes_after_a_kill_to_the_same_model(run, monkeypatch, calls):
    whole = run(*UBM, "cache_dir=whole", into="whole")
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", -1)
    update = MixtureTraining.update

    def killed_midway(stage, statistics):
        if stage.position == 3:
            signal.raise_signal(signal.SIGTERM)
        return update(stage, statistics)

    with monkeypatch.context() as patches:
        patches.setattr(MixtureTraining, "update", killed_midway)
        killed = run(*UBM, status=128 + signal.SIGTERM)
    assert killed.record["status"] == "running"
    assert [event.step for event in killed.events.Scalars("background_em/log_likelihood")] == [1, 2, 3]
    updates = calls(MixtureTraining, "update")
    resumed = run(*UBM)
    assert len(updates) == updates[0][0].steps - 4
    assert torch.equal(means(resumed), means(whole)) and resumed.scores.equals(whole.scores)
    curves = [job.events.Scalars("background_em/log_likelihood") for job in (whole, resumed)]
    assert [event.value for event in curves[0]] == [event.value for event in curves[1]]


def test_a_given_ubm_is_used_and_another_one_is_another_job(run, manifest, calls):
    source = run(*UBM, into="source")
    data = manifest.write([row for row in manifest.rows if row["split"] != "background"])
    updates = calls(MixtureTraining, "update")
    (given,) = run("-m", *UBM, data, "background=source").jobs
    assert not updates and given.metrics["notes"] == []
    assert given.scores.equals(source.scores)

    pooled = run(*UBM, data, into="source")
    assert "pooled enrolment data" in pooled.out
    first, second = run("-m", *UBM, data, "background=source").jobs
    assert first.folder == given.folder and torch.equal(means(second), means(pooled))


WHOLE = (
    *(
        "steps=[compensation,supervector]",
        "steps.compensation.components=4",
        "steps.supervector.components=4",
    ),
    *("model=cosine", "normalization.method=s", "normalization.min_cohort=4"),
)


def test_rows_a_separate_corpus_and_an_earlier_run_give_the_same_scores(run, manifest, calls):
    rows = run(*WHOLE, "decision.false_accept=0.1", into="rows")
    others = manifest.write([row | {"split": ""} for row in manifest.split("background")], "others.csv")
    data = manifest.write([row for row in manifest.rows if row["split"] != "background"])
    apart = others.replace("data.path", "data.background")
    separate = run(*WHOLE, data, apart, "decision.false_accept=0.1", "cache_dir=fresh", into="separate")
    updates = calls(MixtureTraining, "update")
    given = run(*WHOLE, data, "background=rows", "decision.false_accept=0.1", "cache_dir=new", into="given")
    bare = run(data, "background=rows", defaults=["figures=false", "cache_dir=newer"], into="bare")
    assert not updates and "taken from rows: compensation, supervector, model.cohort" in given.out
    assert "accepted" in rows.scores and all(
        job.scores.equals(rows.scores) for job in (separate, given, bare)
    )
    assert bare.record["config"]["model"]["_target_"] == "spkrec.scoring.Normalized"


def test_a_cohort_is_the_given_runs_or_comes_from_background_rows_and_never_from_the_enrolment(run, manifest):
    run(*UBM, into="source")
    cohort = "normalization.method=t", "normalization.min_cohort=4", "background=source"
    assert "trained on 24 background recordings of 6 speakers: model.cohort" in run(*UBM, *cohort).out
    data = manifest.write([row for row in manifest.rows if row["split"] != "background"])
    assert "has no model.cohort" in run(*UBM, *cohort, data, status=1).err


def test_settings_that_do_not_shape_a_background_can_be_swept_on_it(run):
    source = run(*UBM, "decision.false_accept=0.1", into="source")
    low, same = run("-m", *UBM, "model.relevance=1,16", "background=source", "decision.false_accept=0.1").jobs
    thresholds = [load_run(job.folder).system.decision.threshold() for job in (source, same, low)]
    assert same.scores.equals(source.scores) and thresholds[0] == thresholds[1] != thresholds[2]


def test_a_test_that_trained_the_given_background_is_refused(run, manifest):
    run(*UBM, into="source")
    rows = manifest.split("enroll") + [row | {"split": "test"} for row in manifest.split("background")[:1]]
    assert (
        "trained the given background" in run(*UBM, manifest.write(rows), "background=source", status=1).err
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((*UBM, "features=lfcc"), "features._target_=spkrec.features.MFCC, not spkrec.features.LFCC"),
        (("model=gmm_ubm",), "model.components=8, not 256"),
        ((*UBM, "channel.low_hz=300"), "channel.low_hz=None, not 300"),
        (("model=vq",), "another set-up"),
        (("model=supervector", "model.components=8"), "another set-up"),
        (("model=compensated",), "steps.compensation"),
    ],
)
def test_a_background_that_does_not_fit_is_refused(run, words, cause):
    run(*UBM, into="source")
    assert cause in run(*words, "background=source", status=1).err
