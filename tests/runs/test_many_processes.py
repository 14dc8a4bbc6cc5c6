"""Ranks and launchers. Each process pays for its imports, so every test here covers several things."""

import sys

import pytest
import torch

from spkrec.cli.overrides import check
from spkrec.data import extraction, store
from spkrec.models.mixtures import MixtureTraining
from spkrec.recognizer.model_files import load_run
from spkrec.setups import experiment_config
from spkrec.training.hardware import Hardware

UBM = "model=gmm_ubm", "model.components=8", "model.iterations=3"
ALLOCATION = {"SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "spkrec", "SLURM_NTASKS": "2", "SLURM_PROCID": "0"}


SMALL_SHARDS = """
import torch
from spkrec.data import extraction, store
from spkrec.steps import Step

extraction.SHARD_SECONDS, store.RESIDENT_BYTES = 11, 60_000  # on every rank, since each imports this


class Unchanged(Step):
    def transform(self, stream):
        return stream

    def columns(self, given):
        return given
"""


@pytest.fixture
def small_shards(tmp_path, monkeypatch):
    (tmp_path / "small_shards.py").write_text(SMALL_SHARDS)
    for owner, name in (extraction, "SHARD_SECONDS"), (store, "RESIDENT_BYTES"):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    yield "+steps.unchanged._target_=small_shards.Unchanged"
    sys.modules.pop("small_shards", None)


def test_two_ranks_in_a_sweep_under_slurm_equal_one_process(run, manifest, small_shards, monkeypatch, calls):
    """The first corpus makes three shards. The second makes one, which leaves a rank with no batch."""
    manifest.write(
        manifest.split("enroll") + manifest.split("test") + manifest.split("background")[:5], "few.csv"
    )
    sizes = [
        f"++steps.{name}.components=4"
        for name, step in experiment_config("speaker")["steps"].items()
        if step["_target_"].endswith(("Compensation", "Supervector"))
    ]
    sizes += [
        f"++model.members.{name}.components=4"
        for name, member in experiment_config("speaker")["model"]["members"].items()
        if member["_target_"].endswith("GMMUBM")
    ]
    sizes += ["steps.ivector.components=4", "steps.ivector.size=5", "steps.ivector_offset.min_speakers=2"]
    words = "-m", "experiment=speaker", *sizes, "normalization.min_cohort=2", small_shards
    corpora = f"data.path={manifest.path},{manifest.folder}/few.csv"
    totals = calls(MixtureTraining, "total")
    alone = run(*words, corpora, "cache_dir=alone_cache", into="alone").jobs
    assert {len(data) for _, data in totals} == {3, 1}
    totals.clear()
    for name, value in ALLOCATION.items():  # with no srun, nobody else will come
        monkeypatch.setenv(name, value)
    sweep = run(*words, corpora, "trainer=ddp")
    assert {len(data) for stage, data in totals if stage.schedule[-1] > 1} == {2, 1}
    assert sweep.err == "" and sweep.out.startswith("data.path=")
    for one, two in zip(alone, sweep.jobs, strict=True):
        states = (load_run(job.folder).system.state_dict() for job in (one, two))
        torch.testing.assert_close(*states, atol=1e-4, rtol=1e-4)
        assert two.scores["score"].to_list() == pytest.approx(one.scores["score"].to_list(), abs=1e-3)
        tags = [tag for tag in one.events.Tags()["scalars"] if tag.endswith("/components")]
        assert tags and all(len(two.events.Scalars(tag)) == len(one.events.Scalars(tag)) for tag in tags)


ONE_WEIGHT = """
import lightning, torch


class OneWeight(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, frames, lengths):
        return frames.mean(1) + self.weight

    def training_step(self, batch):
        return self.weight * (1 + 2 * self.global_rank)  # gradients of 1 and 3

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1.0)
"""


def test_two_ranks_average_their_gradients(run, tmp_path):
    (tmp_path / "one_weight.py").write_text(ONE_WEIGHT)
    network = "steps=network", "+network._target_=one_weight.OneWeight", "steps.network.batch_size=4"
    job = run(*network, "model=cosine", "trainer=ddp", "trainer.max_epochs=2")
    steps = 2 * 24 // (2 * 4)  # two epochs over 24 recordings
    assert load_run(job.folder).system.steps["network"].embedder.weight == -2 * steps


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
