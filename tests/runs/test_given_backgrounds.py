"""What `background=` passes on, and what a run must find or say for itself."""

from spkrec import Recognizer
from spkrec.cli import main
from spkrec.recognizer.model_files import load_run

STEP = "steps=compensation", "steps.compensation.components=2"
UBM = "model=gmm_ubm", "model.components=4", "model.iterations=2"
DECIDING = "decision.false_accept=0.1"


def threshold(job):
    return load_run(job.folder).system.decision.threshold()


def test_a_model_that_learns_can_follow_the_steps_of_a_run_whose_model_did_not(run):
    run(*STEP, "model=cosine", into="source")
    given = run(*STEP, *UBM, "background=source", into="given")
    assert "taken from source: compensation" in given.out and "of 6 speakers: model" in given.out
    assert given.scores.equals(run(*STEP, *UBM, "cache_dir=empty").scores)


def test_thresholds_and_calibration_are_not_kept_against_the_commands_settings(run):
    source = run(*UBM, DECIDING, "decision.calibrate=true", into="source")
    raw = run(DECIDING, "background=source", "decision.calibrate=false", "+model_note=raw", into="raw")
    assert threshold(raw) == threshold(source)
    assert raw.scores["score"].equals(run(*UBM, into="plain").scores["score"])
    other = DECIDING, "decision.calibrate=false", "decision.margin=0"
    given, direct = run("background=source", *other, into="given"), run(*UBM, *other, into="direct")
    assert threshold(given) == threshold(direct) != threshold(source)


def test_dev_rows_that_trained_the_background_set_no_threshold(run, manifest):
    source = run(*UBM, DECIDING, into="source")
    rows = [row | {"split": "dev"} if row["split"] == "background" else row for row in manifest.rows]
    assert threshold(run(manifest.write(rows), DECIDING, "background=source")) == threshold(source)


def test_a_run_says_when_its_speakers_trained_the_given_background(run, manifest):
    rows = [row for row in manifest.rows if row["split"] != "background"]
    run(*UBM, manifest.write(rows), into="source")
    renamed = [row | {"speaker": row["speaker"].upper()} for row in rows]
    assert "6 enrolled speakers, such as VOICE01" in run(manifest.write(renamed), "background=source").out


def test_a_runs_file_knows_why_it_has_no_threshold_and_that_it_is_not_pooled(run, voices, capfd):
    model = run(*UBM).folder / "model.safetensors"
    match = Recognizer.load(model).verify(voices / "voice01/take_04.flac", "voice01")
    assert match.reason == "no threshold: decision.false_accept is null"
    assert main(["enroll", str(model), str(voices / "background01"), "--speaker", "new", "--pooled"]) == 2
    assert "another set-up or background" in capfd.readouterr().err
