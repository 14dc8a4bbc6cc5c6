"""Sweeps: failures, restarts, and folders that are used again."""

import shutil

import polars as pl
import pytest
import torch
from omegaconf import OmegaConf

from spkrec.cli import main
from spkrec.models import VQ
from spkrec.training import corpora


@pytest.fixture
def four_codes_fail(monkeypatch):
    enroll = VQ.enroll

    def failing(self, *args):
        if self.codes == 4:
            raise RuntimeError("out of luck")
        enroll(self, *args)

    with monkeypatch.context() as patches:
        patches.setattr(VQ, "enroll", failing)
        yield patches


def test_a_failed_job_costs_only_itself_and_alone_runs_again(run, four_codes_fail, calls):
    sweep = run("-m", "model.codes=2,4,8", status=1)
    assert [job.record["status"] for job in sweep.jobs] == ["finished", "failed", "finished"]
    assert "out of luck" in sweep.out and "Traceback" in (sweep.jobs[1].folder / "error.txt").read_text()
    four_codes_fail.undo()
    enrolled = calls(VQ, "enroll")
    sweep = run("-m", "model.codes=2,4,8")
    assert [model.codes for model, *_ in enrolled] == [4]
    assert len(list(sweep.jobs[1].folder.glob("events*.job"))) == 1
    assert not list(sweep.folder.glob("*/error.txt"))


def test_a_missing_corpus_among_several_costs_only_its_job(run, voices):
    sweep = run("-m", f"data.path=absent.csv,{voices}/manifest.csv", status=1)
    assert [job.record["status"] for job in sweep.jobs] == ["failed", "finished"]
    assert "absent.csv" in sweep.jobs[0].record["error"]


def test_a_reordered_grid_and_changed_data_overwrite_nothing(run, manifest, calls, capfd):
    data, loaded, enrolled = f"data.path={manifest.path}", calls(corpora, "load_corpus"), calls(VQ, "enroll")
    first = {job.folder: job.scores for job in run("-m", data, "model.codes=2,4").jobs}
    assert len(loaded) == 1
    assert run("-m", data, "model.codes=8,4,2").out.count("finished earlier") == 2
    assert [model.codes for model, *_ in enrolled] == [2, 4, 8]
    shutil.copy(*(manifest.folder / manifest.split(name)[0]["path"] for name in ("background", "enroll")))
    sweep = run("-m", data, "model.codes=2,4,8")
    assert len(enrolled) == len(sweep.jobs) == 6
    assert all(job.scores.equals(first[job.folder]) for job in sweep.jobs if job.folder in first)
    summary = pl.read_csv(sweep.folder / "summary.csv")
    assert summary["jobs"].to_list() == [job.folder.name for job in sweep.jobs[3:]]

    (sweep.folder / "summary.csv").unlink()
    assert main(["report", str(sweep.folder)]) == 0
    assert pl.read_csv(sweep.folder / "summary.csv").equals(summary)
    assert "model.codes" in capfd.readouterr().out


def test_a_recording_edited_between_two_jobs_is_read_again(run, manifest, monkeypatch):
    enroll = VQ.enroll

    def editing(self, *args):
        shutil.copy(*(manifest.folder / manifest.split(name)[0]["path"] for name in ("background", "enroll")))
        enroll(self, *args)

    monkeypatch.setattr(VQ, "enroll", editing)
    before, after = run("-m", f"data.path={manifest.path}", "p_target=0.01,0.02").jobs
    assert before.record["data_key"] != after.record["data_key"]
    assert not before.scores.equals(after.scores)


def test_one_jobs_threads_do_not_reach_the_next(run):
    threads = torch.get_num_threads()
    sweep = run("-m", f"trainer.threads={threads + 1},null")
    assert [job.record["threads"] for job in sweep.jobs] == [threads + 1, threads]


@pytest.mark.parametrize(
    ("metric", "direction", "best"), [("eer", "minimize", min), ("accuracy", "maximize", max)]
)
def test_optuna_searches_on_past_a_failed_job(run, four_codes_fail, metric, direction, best):
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"]
    sweep = run(
        "-m",
        *search,
        f"hydra.sweeper.direction={direction}",
        f"metric={metric}",
        "model.codes=1,4,8",
        status=1,
    )
    finished = [job.metrics[metric] for job in sweep.jobs if job.record["status"] == "finished"]
    assert (len(sweep.jobs), len(finished)) == (3, 2)
    assert OmegaConf.load(sweep.folder / "optimization_results.yaml").best_value == best(finished)
