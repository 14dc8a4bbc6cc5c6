"""What one run computes and leaves behind."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import soundfile

from spkrec.cli import main
from spkrec.data import extraction
from spkrec.evaluation import trials
from spkrec.models import VQ
from spkrec.models.vq import CodebookTraining
from spkrec.recognizer.model_files import load_run
from spkrec.setups import CONFIGS
from spkrec.training import progress

SMALL = {
    "anchor": ["model.components=8"],
    "compensated": ["model.components=4", "model.strength=0.2", "model.model.components=8"],
    "supervector": ["model.components=8"],
    "gmm": ["model.components=4"],
    "gmm_mlp": ["model.components=16", "model.epochs=20"],
    "gmm_ubm": ["model.components=8"],
    "mlp": ["model.epochs=10"],
    "password": ["model.up_to=hmm", "model.components=8", "model.states=3", "model.gaussians=4"],
    "projected": ["model.components=4", "model.epochs=1", "model.model.components=8"],
}


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_run_with_no_settings_leaves_every_output(run):
    job = run("data.speakers=6", "data.background_speakers=0", "data.takes=4", "data.seconds=1", defaults=())
    assert job.err == ""
    assert "accuracy" in job.out.splitlines()[0] and "synthetic" in job.out
    assert names(job.folder) >= {"job.json", "metrics.json", "scores.csv", "model.safetensors", "det.png"}
    scores, metrics, events = job.scores, job.metrics, job.events
    assert scores.columns[:6] == ["speaker", "phrase", "path", "score", "target", "kind"]
    assert (len(scores), scores["target"].sum(), set(scores["corpus"])) == (36, 6, {"synthetic"})
    best = scores.sort("score").group_by("path").last()
    assert metrics["accuracy"] == pytest.approx(best["target"].mean())
    assert metrics["eer_target_wrong"] is None and metrics["synthetic"]
    distortion = [event.value for event in events.Scalars("lbg/distortion")]
    assert distortion[-1] < distortion[1]
    assert events.Scalars("1_metrics/eer")[0].value == pytest.approx(metrics["eer"])
    assert events.Scalars("z_seconds/features")[0].value > 0
    assert [speaker for speaker, _ in load_run(job.folder).entries] == sorted(set(scores["speaker"]))


@pytest.mark.parametrize("model", sorted(path.stem for path in (CONFIGS / "model").glob("[a-z]*.yaml")))
def test_every_model_tells_speakers_apart(run, easy, model):
    job = run(easy, f"model={model}", *SMALL.get(model, ()))
    assert job.metrics["accuracy"] >= 12 / 18  # random scores do that once in 200,000 times
    assert (job.metrics["invalid_trials"], job.err) == (0, "")


def test_passwords_with_video_are_tried_with_the_wrong_video(run):
    corpus = [
        "data.path=null",
        "data.speakers=3",
        "data.background_speakers=2",
        "data.phrases=2",
        "data.takes=3",
    ]
    job = run("experiment=password_video", *corpus, "model.components=8", "model.gaussians=4", "figures=true")
    kinds = {"target", "target_wrong", "impostor_correct", "impostor_wrong", "dubbed", "frozen", "shifted"}
    assert set(job.scores["kind"]) == kinds
    assert all(job.metrics[f"eer_{kind}"] is not None for kind in kinds - {"target"})
    run()  # another job in the same folder takes every one of these outputs away
    assert not list(job.folder.glob("*.png"))


def test_the_same_seed_gives_the_same_scores(run):
    noisy = ["model=mlp", "model.epochs=3", "channel.snr_db=10"]
    first, again, other = (
        run(*noisy, f"seed={seed}", f"cache_dir=cache{name}", into=name).scores
        for seed, name in [(0, "a"), (0, "b"), (1, "c")]
    )
    assert first.equals(again) and not first.equals(other)


def test_a_reused_folder_keeps_earlier_results_and_the_users_files(run, tmp_path):
    own = {"notes.txt": "a", "plot.png": "b", "events.out.tfevents.1.mine": ""}
    (tmp_path / "out").mkdir()
    for name, text in own.items():
        (tmp_path / "out" / name).write_text(text)
    first = run("model.codes=2").scores
    assert "finished earlier" in run("model.codes=2").out
    run("model.stream=audio", status=2)
    job = run("model.codes=4")
    (earlier,) = job.folder.glob("earlier-*")
    assert pl.read_csv(earlier / "scores.csv").equals(first) and not job.scores.equals(first)
    assert len(list(job.folder.glob("events*.job"))) == 1
    assert {name: (job.folder / name).read_text() for name in own} == own
    (job.folder / "scores.csv").unlink()
    assert len(run("model.codes=4").scores) == len(first)


@pytest.mark.parametrize("name", ["scores.csv", "job.json"])
def test_a_users_file_with_an_outputs_name_is_not_overwritten(run, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('{"status": "mine"}')
    job = run(status=1)
    assert name in job.err and names(job.folder) == {name}
    assert (job.folder / name).read_text() == '{"status": "mine"}'


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_terminal_gets_bars_and_then_its_cursor_back(run, monkeypatch, interrupted):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", -1)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Lightning would ignore every later Ctrl-C
    update = CodebookTraining.update

    def interrupting(stage, statistics):
        if interrupted and statistics.shape[1] > 4:
            raise KeyboardInterrupt
        return update(stage, statistics)

    monkeypatch.setattr(CodebookTraining, "update", interrupting)
    shown = run(status=130 * interrupted).err
    assert "features" in shown and "lbg" in shown
    assert shown.count("\x1b[?25l") == shown.count("\x1b[?25h")


def test_paths_need_no_quoting_for_hydra(run, voices, tmp_path):
    shutil.copytree(voices, tmp_path / "données (v=2), صوت")
    job = run("data.path=données (v=2), صوت/manifest.csv", "cache_dir=2024", into="l'été, a=1")
    assert job.metrics["trials"] == 36 and (tmp_path / "2024/features").is_dir()


def test_all_bad_files_are_listed_at_once(run, manifest):
    bad = [manifest.split(split)[0]["path"] for split in ("enroll", "test")]
    for seconds, path in enumerate(bad, 1):
        soundfile.write(manifest.folder / path, np.zeros(16000 * seconds), 16000)
    error = run(f"data.path={manifest.path}", status=1).err
    assert all(path in error for path in bad) and error.count("silent") == 2
    bad += [row["path"] for row in manifest.split("enroll")[1:3]]
    (manifest.folder / bad[2]).write_text("not audio")
    (manifest.folder / bad[3]).unlink()
    error = run(f"data.path={manifest.path}", status=1).err
    assert all(error.count(f"{path} (") == 1 for path in bad) and "4 recordings" in error


@pytest.mark.parametrize("layout", ["{label} {enrolment} {test}", "{speaker} {test} {word}"])
def test_only_listed_trials_are_computed(run, manifest, calls, layout):
    tests, enrolments = manifest.split("test"), manifest.split("enroll")[::3]
    pairs = [(2, 2), (0, 1), (0, 0), (1, 2), (2, 0)]
    lines = [
        layout.format(
            label=int(e == t),
            word="target" if e == t else "nontarget",
            enrolment=enrolments[e]["path"],
            speaker=enrolments[e]["speaker"],
            test=tests[t]["path"],
        )
        for e, t in pairs
    ]
    (manifest.folder / "trials.txt").write_text("\n".join(lines))
    scored = calls(VQ, "score_pairs")
    job = run(f"data.path={manifest.path}", f"data.trials={manifest.folder}/trials.txt")
    assert sum(len(listed) for _, _, listed in scored) == len(pairs)
    assert job.scores.select("path", "target").rows() == [(tests[t]["path"], e == t) for e, t in pairs]
    assert job.metrics["accuracy"] is None and job.metrics["eer"] is not None
    if "speaker" in layout:
        both = job.scores.join(run(into="all").scores, on=["speaker", "path"])
        assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), rel=1e-4)


def test_thresholds_come_from_dev_and_strangers_make_an_open_set(run, manifest):
    rows = [row | {"split": "dev"} if row["split"] == "background" else row for row in manifest.rows]
    rows = [row for row in rows if (row["speaker"], row["split"]) != ("voice06", "enroll")]
    fewer_tests = [row for row in rows if (row["speaker"], row["split"]) != ("voice01", "test")]
    fewer_dev = [row for row in rows if row["speaker"] != "background01"]
    jobs = [
        run(manifest.write(listed), "decision.false_accept=0.1", into=f"out{number}")
        for number, listed in enumerate([rows, fewer_tests, fewer_dev])
    ]
    whole, with_fewer_tests, with_fewer_dev = (
        load_run(job.folder).system.decision.threshold() for job in jobs
    )
    assert whole == with_fewer_tests != with_fewer_dev
    metrics = jobs[0].metrics
    assert (metrics["trials"], metrics["target_trials"]) == (30, 5)
    assert all(value is not None for name, value in metrics.items() if name.startswith("open_set"))


def test_noise_reaches_the_tests_alone_unless_enrolment_is_matched(run, calls):
    clean = run("channel=telephone", into="clean")
    heard = calls(extraction, "read_audio")
    noisy = run("channel=telephone", "channel.snr_db=5", into="noisy")
    assert {(recording.split, rate) for recording, rate in heard} == {("test", 8000)}
    heard.clear()
    matched = run("channel=telephone", "channel.snr_db=5", "channel.noisy_enrolment=true", into="matched")
    assert {recording.split for recording, _ in heard} == {"enroll"}  # the tests keep their noise
    targets = [job.scores.filter(kind="target")["score"].mean() for job in (clean, noisy, matched)]
    assert targets[1] < min(targets[0], targets[2])


def test_augmentation_copies_the_enrolment_and_not_the_tests(run, calls):
    heard = calls(extraction, "read_audio")
    job = run("augment.snr_db=[5,15]", "augment.telephone=true")
    splits = [recording.split for recording, _ in heard]
    assert (splits.count("enroll"), splits.count("test"), job.metrics["trials"]) == (4 * 18, 6, 36)


def test_scores_are_normalised_and_calibrated(run):
    assert "not normalised" in run("normalization.method=s", into="too_few").out
    raw, normalized = run("-m", "normalization.method=none,s", "normalization.min_cohort=6").jobs
    assert raw.scores["score"].max() < 0 < normalized.scores.filter(kind="target")["score"].mean()
    calibrated = run("decision.calibrate=true", into="calibrated")
    assert raw.metrics["cllr"] is None
    assert calibrated.metrics["min_cllr"] <= calibrated.metrics["cllr"] < 1
    assert calibrated.metrics["eer"] == pytest.approx(raw.metrics["eer"])


def test_too_many_unlisted_trials_are_refused_before_any_work(run, monkeypatch, calls):
    monkeypatch.setattr(trials, "MAX_UNLISTED", 35)
    heard = calls(extraction, "read_audio")
    assert "36 trials, and the limit is 35; list the trials" in run(status=1).err and not heard


def test_scoring_in_small_lots_changes_nothing(run, monkeypatch):
    whole = run(into="whole").scores
    monkeypatch.setattr(trials, "TRIALS_AT_ONCE", 7)
    assert run().scores.equals(whole)


def test_a_recording_on_both_sides_of_a_list_is_decoded_once(run, manifest, calls):
    first, second, third = (row["path"] for row in manifest.split("enroll")[1:4])
    (manifest.folder / "trials.txt").write_text(
        f"1 {first} {second}\n0 {second} {third}\n0 {third} {first}\n"
    )
    heard = calls(extraction, "read_audio")
    job = run(f"data.path={manifest.path}", f"data.trials={manifest.folder}/trials.txt")
    assert len(heard) == 3 and job.scores["path"].to_list() == [second, third, first]


@pytest.mark.parametrize("model", ["gmm_ubm", "supervector"])
def test_enrolling_a_few_speakers_at_a_time_changes_nothing(run, monkeypatch, model):
    words = f"model={model}", "model.components=4", "normalization.method=s", "normalization.min_cohort=4"
    whole = run(*words, into="whole").scores["score"]
    monkeypatch.setattr("spkrec.recognizer.gallery.ENROLLED_AT_ONCE", 4)
    monkeypatch.setattr("spkrec.recognizer.streams.POOLED_AT_ONCE", 5)
    assert run(*words).scores["score"].to_list() == pytest.approx(whole.to_list(), abs=1e-3)


def test_evaluate_gives_a_runs_folder_the_figures_of_that_run(run, capfd):
    job = run("p_target=0.3", "decision.calibrate=true")
    assert main(["evaluate", str(job.folder), "--json"]) == 0
    found = json.loads(capfd.readouterr().out)
    costs = "min_dcf", "act_dcf"
    assert [found[name] for name in costs] == pytest.approx([job.metrics[name] for name in costs])


def test_a_gate_that_does_not_reach_the_model_is_refused(run):
    words = "experiment=password_compact", "~model.sync_gate", "decision.sync_gate=0.01"
    assert "decision.sync_gate does not reach the model" in run(*words, status=2).err


UNCLOSED_LOG = """
import sys
from spkrec.steps import Step

log = open("step.log", "w")


class Logged(Step):
    def transform(self, stream):
        log.write(f"{'lightning' in sys.modules}\\n")
        return stream
"""


def test_a_classical_run_imports_no_lightning_and_keeps_a_users_unclosed_file(manifest, tmp_path):
    (tmp_path / "logged.py").write_text(UNCLOSED_LOG)
    words = "+steps.log._target_=logged.Logged", "model=gmm_ubm", "model.components=2", "figures=false"
    command = [sys.executable, "-m", "spkrec", "run", *words, f"data.path={manifest.path}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert set((tmp_path / "step.log").read_text().split()) == {"False"}
