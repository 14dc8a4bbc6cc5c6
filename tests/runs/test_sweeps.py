"""Sweeps: failures, restarts, and folders that are used again."""

import json
import shlex
import shutil
from importlib import metadata

import polars as pl
import pytest
import torch
from omegaconf import OmegaConf

from spkrec.cli import main
from spkrec.models import VQ
from spkrec.recognizer.fitter import Fitter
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


def test_seeds_that_change_nothing_are_computed_once(run, calls):
    enrolled = calls(VQ, "enroll")
    sweep = run("-m", "model.codes=2,4", "seed=0,1,2", "metric=eer")
    assert [model.codes for model, *_ in enrolled] == [2, 4]
    assert "The seeds changed nothing" in sweep.out and "not computed: 4" in sweep.out
    last = sweep.jobs[-1]
    assert last.record["config"]["seed"] == 2 and last.events.Scalars("lbg/distortion")
    assert last.scores.equals(run("model.codes=4", "seed=2", into="alone").scores)
    row = pl.read_csv(sweep.folder / "summary.csv").row(-1, named=True)
    assert [row["eer_low"], row["eer_high"]] == pytest.approx(last.metrics["eer_interval"])
    assert row["eer_high"] > row["eer_low"] + 0.05


def test_a_background_trained_without_chance_lets_seeds_share_results(run):
    jobs = run("-m", "model=gmm_ubm", "model.components=4", "model.relevance=4,16", "seed=0,1").jobs
    assert ["same_as" in job.record for job in jobs] == [False, True, False, True]


@pytest.mark.parametrize("words", ["channel.snr_db=10", "augment.snr_db=[10]", "model=mlp model.epochs=1"])
def test_seeds_that_matter_are_all_computed(run, words):
    sweep = run("-m", *words.split(), "seed=0,1")
    assert not sweep.jobs[0].scores.equals(sweep.jobs[1].scores)


def test_a_draw_from_the_generator_counts_even_when_its_part_comes_from_the_cache(run, monkeypatch):
    train = Fitter.train

    def shaken(self, part, *args):
        train(self, part, *args)
        for name, tensor in part.learnt().items():
            if name.endswith("means"):
                tensor += torch.rand(())

    monkeypatch.setattr(Fitter, "train", shaken)
    ubm = "model=gmm_ubm", "model.components=4"
    assert run(*ubm, into="first").record["seed_matters"]
    sweep = run("-m", *ubm, "seed=0,1")
    assert "reused" in sweep.jobs[0].metrics["training"][0]
    assert not sweep.jobs[0].scores.equals(sweep.jobs[1].scores)


def test_a_users_class_that_only_reads_the_seed_is_computed_for_each(run, tmp_path):
    (tmp_path / "seed_reader.py").write_text(
        "import torch\nfrom spkrec.models import VQ\n\n"
        "class Reader(VQ):\n"
        "    def enroll(self, *args):\n"
        "        self.codes = 2 << torch.initial_seed()\n"
        "        super().enroll(*args)\n"
    )
    first, second = run("-m", "model._target_=seed_reader.Reader", "seed=0,1").jobs
    assert not first.scores.equals(second.scores)


def test_a_job_runs_again_from_its_folder(run, manifest, tmp_path, monkeypatch):
    job = run("-m", "data.path=corpus/manifest.csv", "model.codes=2", "channel.snr_db=5,10", "seed=0,3").jobs[
        -1
    ]
    record = job.record
    assert record["versions"]["torch"] == metadata.version("torch") and record["device"] == "cpu"
    assert {"data.path=corpus/manifest.csv", "channel.snr_db=10", "seed=3"} <= set(
        shlex.split(record["command"])
    )
    monkeypatch.chdir(job.folder)
    assert main([*shlex.split(record["rerun"])[1:], f"hydra.run.dir={tmp_path / 'again'}"]) == 0
    assert pl.read_csv(tmp_path / "again/scores.csv").equals(job.scores)


def test_a_manifests_columns_reach_the_breakdown_and_the_projector(run, manifest, capfd):
    def described(devices):
        rows = [row | {"Device": devices[int(row["speaker"][-1]) % 2], "score": "9"} for row in manifest.rows]
        return run(manifest.write(rows), "model=supervector", "model.components=2", "figures=true")

    described(["old", "older"])
    job = described(["=phone", "laptop"])
    assert main(["evaluate", str(job.folder), "--by", "Device", "--by", "speech_seconds", "--json"]) == 0
    groups = json.loads(capfd.readouterr().out)["by"]
    assert {name: group["target_trials"] for name, group in groups["device"].items()} == {
        "=phone": 3,
        "laptop": 3,
    }
    assert all(0.2 < float(label.split()[0]) < 1.5 for label in groups["speech_seconds"])
    labels = pl.read_csv(job.folder / "projector_labels.tsv", separator="\t")
    assert labels.columns[0] == "speaker" and labels["speaker"].n_unique() == 6
    assert len((job.folder / "projector_vectors.tsv").read_text().splitlines()) == len(labels)
