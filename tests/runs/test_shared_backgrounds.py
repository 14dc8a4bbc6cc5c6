"""A UBM is trained once, survives a kill, and can be given."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from spkrec.batch import Batch, Mapped
from spkrec.models.mixtures import MixtureTraining, train_mixtures
from spkrec.recognizer.api import load_run
from spkrec.training import driver, loop
from spkrec.training.settings import Hardware

UBM = "model=gmm_ubm", "model.components=8", "model.iterations=4"


def means(job):
    return load_run(job.folder).model.ubm.means


def test_jobs_that_need_the_same_ubm_train_it_once_and_all_plot_it(run, calls):
    updates = calls(MixtureTraining, "update")
    jobs = run("-m", *UBM, "model.relevance=4,16", "seed=0,1").jobs
    assert len(updates) == updates[0][0].steps
    curves = [[event.value for event in job.events.Scalars("background_em/log_likelihood")] for job in jobs]
    assert curves == [curves[0]] * 4 and curves[0][-1] > curves[0][0]
    assert not torch.equal(means(run(*UBM, "features.preemphasis=0.5", into="other")), means(jobs[0]))


def test_jobs_at_the_same_time_train_it_once(tmp_path, calls):
    updates, frames = calls(MixtureTraining, "update"), torch.randn(4, 200, 3)
    data = Mapped([Batch.of(frames, torch.full((4,), 200))], lambda batch: batch, "the same data")

    def job(_):
        trainer = driver.LightningDriver(Hardware("cpu", None), torch.device("cpu"), tmp_path, None, {})
        return train_mixtures(data, "audio", 4, 3, trainer).means

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(job, range(3)))
    assert len(updates) == updates[0][0].steps
    assert all(torch.equal(result, results[0]) for result in results)


def test_training_resumes_after_a_kill_to_the_same_model(run, monkeypatch, calls):
    whole = run(*UBM, "cache_dir=whole", into="whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    update = MixtureTraining.update

    def killed_midway(stage, statistics):
        if stage.position == 3:
            signal.raise_signal(signal.SIGTERM)
        return update(stage, statistics)

    with monkeypatch.context() as patches:
        patches.setattr(MixtureTraining, "update", killed_midway)
        assert run(*UBM, status=128 + signal.SIGTERM).record["status"] == "running"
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


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((*UBM, "features=lfcc"), "other features"),
        (("model=gmm_ubm",), "model.components=8"),
        ((*UBM, "channel.low_hz=300"), "another channel"),
        (("model=vq",), "no background"),
        (("model=supervector", "model.components=8"), "cannot be given one"),
        (("model=compensated",), "cannot be given one"),
    ],
)
def test_a_ubm_that_does_not_fit_is_refused(run, words, cause):
    run(*UBM, into="source")
    assert cause in run(*words, "background=source", status=1).err
