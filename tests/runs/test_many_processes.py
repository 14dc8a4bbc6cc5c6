"""Ranks and launchers. Each process pays for its imports, so every test here covers several things."""

import pytest
import torch

from spkrec.cli.overrides import check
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
    assert not totals and sweep.err == "" and sweep.out.startswith("data.path=")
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


@pytest.mark.parametrize(
    ("launcher", "relevances", "threads"), [("joblib", "4,16", 1), ("submitit_local", "4", 2)]
)
def test_launchers_share_the_threads_and_give_the_same_scores(
    run, monkeypatch, launcher, relevances, threads
):
    words = "-m", *UBM, f"model.relevance={relevances}"
    expected = run(*words, "cache_dir=alone_cache", into="alone").jobs
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, "2")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    sweep = run(*words, f"hydra/launcher={launcher}", *["hydra.launcher.n_jobs=2"] * (launcher == "joblib"))
    jobs = sorted(sweep.jobs, key=lambda job: job.record["config"]["model"]["relevance"])
    for one, job in zip(expected, jobs, strict=True):
        assert job.record["threads"] <= threads
        assert job.scores["score"].to_list() == pytest.approx(one.scores["score"].to_list(), abs=1e-4)
    assert (sweep.folder / "summary.csv").exists()


@pytest.mark.parametrize(("launcher", "jobs"), [("basic", 1), ("submitit_local", 3), ("submitit_slurm", 1)])
def test_threads_are_divided_only_among_jobs_on_one_machine(launcher, jobs):
    assert check([f"hydra/launcher={launcher}", "seed=0,1,2"], True, None).at_once == jobs
