"""Ranks and launchers. Each process pays for its imports, so every test here covers several things."""

import os

import pytest
import torch

from spkrec.data import extraction
from spkrec.models.mixtures import MixtureTraining
from spkrec.recognizer.api import load_run
from spkrec.training.settings import Hardware

UBM = "model=gmm_ubm", "model.components=8", "model.iterations=3"
ALLOCATION = {"SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "spkrec", "SLURM_NTASKS": "2", "SLURM_PROCID": "0"}


def test_two_ranks_in_a_sweep_under_slurm_equal_one_process(run, manifest, monkeypatch, calls):
    """The first corpus makes three shards. The second makes one, which leaves a rank with no batch."""
    monkeypatch.setattr(extraction, "SHARD_SECONDS", 11)
    monkeypatch.setattr(extraction, "RESIDENT_BYTES", 60_000)
    manifest.write(
        manifest.split("enroll") + manifest.split("test") + manifest.split("background")[:5], "few.csv"
    )
    corpora = f"data.path={manifest.path},{manifest.folder}/few.csv"
    totals = calls(MixtureTraining, "total")
    alone = run("-m", *UBM, corpora, "cache_dir=alone_cache", into="alone").jobs
    assert {len(data) for _, data in totals} == {3, 1}
    totals.clear()
    for name, value in ALLOCATION.items():  # with no srun, nobody else will come
        monkeypatch.setenv(name, value)
    sweep = run("-m", *UBM, corpora, "trainer=ddp")
    assert not totals and "rank" not in (sweep.out + sweep.err).replace(str(sweep.folder), "").lower()
    for one, two in zip(alone, sweep.jobs, strict=True):
        torch.testing.assert_close(*(load_run(job.folder).model.state_dict() for job in (one, two)))
        assert two.scores["score"].to_list() == pytest.approx(one.scores["score"].to_list(), abs=1e-5)
        assert len(two.events.Scalars("background_em/components")) == len(
            one.events.Scalars("background_em/components")
        )


@pytest.mark.parametrize(
    ("environment", "launched"),
    [
        (ALLOCATION, False),
        (ALLOCATION | {"SLURM_STEP_NUM_TASKS": "1"}, False),  # submitit's default
        (ALLOCATION | {"SLURM_STEP_NUM_TASKS": "2"}, True),
        ({"RANK": "1", "WORLD_SIZE": "2"}, True),
    ],
)
def test_ranks_wait_only_for_peers_that_were_started(monkeypatch, environment, launched):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert Hardware("cpu", None, devices=2).launched == launched


def test_a_wrong_count_of_tasks_is_refused_and_spare_tasks_do_nothing(run, monkeypatch):
    for name, value in (ALLOCATION | {"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": "1"}).items():
        monkeypatch.setenv(name, value)
    assert "must start 2 processes, not 3" in run("trainer=ddp", status=2).err
    assert not any(run().folder.iterdir())


@pytest.mark.parametrize("launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]])
def test_launchers_share_the_threads_and_the_ubm(run, monkeypatch, tmp_path, launcher):
    expected = run("-m", *UBM, "model.relevance=4,16", "cache_dir=alone_cache", into="alone").jobs
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    sweep = run("-m", *UBM, "model.relevance=4,16", f"hydra/launcher={launcher[0]}", *launcher[1:])
    jobs = {job.folder.name: job for job in sweep.jobs}
    assert len(jobs) == 2 and os.environ["OMP_NUM_THREADS"] == "2"
    for job in expected:
        assert jobs[job.folder.name].record["threads"] == 1
        assert jobs[job.folder.name].scores["score"].to_list() == pytest.approx(
            job.scores["score"].to_list(), abs=1e-4
        )
    assert len(list(tmp_path.glob(".spkrec-cache/backgrounds/*.pt"))) == 1
    assert (sweep.folder / "summary.csv").exists()
