"""enroll, identify, verify, remove, info and export."""

import json
import shutil
import subprocess
import sys
import unicodedata

import pytest
import soundfile
import torch
from small_systems import small, takes_of, voices, write_manifest

from spkrec import Recognizer
from spkrec.cli import main
from spkrec.data.synthetic import load_synthetic


@pytest.fixture(scope="module")
def newcomers(shared):
    """The takes of two people who are neither enrolled nor in the background."""
    return list(
        takes_of(load_synthetic(shared, seed=2, speakers=2, background_speakers=0), "enroll").values()
    )


@pytest.fixture
def stranger(newcomers):
    return newcomers[0][0]


def folders(root, takes):
    for name, paths in takes.items():
        (root / name).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, root / name)
    return root


def test_verify_exits_0_to_accept_1_to_reject_and_2_on_errors(spkrec, model_file, genuine):
    assert spkrec("verify", model_file, genuine, "--speaker", "voice01").status == 0
    rejected = spkrec("verify", model_file, genuine, "--speaker", "voice02", "--json")
    assert rejected.status == 1 and json.loads(rejected.out)["reason"] == "the score is below the threshold"
    for file, claim, cause in [
        (genuine, ["nobody"], "'nobody' is not enrolled"),
        (genuine, ["voice01", "--phrase", "open"], "saying 'open' is not enrolled"),
        (genuine, ["voice01", "--plugin", "absent_module"], "PYTHONPATH"),
        ("absent.wav", ["voice01"], "absent.wav"),
    ]:
        status, out, err = spkrec("verify", model_file, file, "--speaker", *claim)
        assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_a_fault_in_spkrec_is_never_taken_for_a_rejection(model_file, genuine, monkeypatch, capsys):
    monkeypatch.setattr(Recognizer, "verify", lambda *_: 1 / 0)
    assert main(["verify", str(model_file), str(genuine), "--speaker", "voice01"]) == 2


def test_identify_keeps_the_order_of_files_and_can_answer_unknown(spkrec, model_file, genuine, speech):
    other = takes_of(speech, "test")["voice02"][0]
    assert spkrec("remove", model_file, "--speaker", "voice02").status == 0
    found = json.loads(spkrec("identify", model_file, other, genuine, other, "--json").out)
    assert [row["path"] for row in found] == [str(other), str(genuine), str(other)]
    assert [(row["speaker"], row["phrase"]) for row in found] == [
        (None, None),
        ("voice01", None),
        (None, None),
    ]
    assert "\tunknown\t" in spkrec("identify", model_file, other).out
    assert "\tvoice0" in spkrec("identify", model_file, other, "--closed-set").out


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_pooled_speakers_enrol_but_nobody_is_accepted(count, spkrec, speech, genuine, tmp_path):
    root = folders(tmp_path / "people", takes_of(speech, "enroll", *voices(1, 2)[:count]))
    status, out, _ = spkrec("enroll", tmp_path / "model", root, "--pooled")
    assert status == 0 and "no threshold" in out
    status, out, _ = spkrec("verify", tmp_path / "model", genuine, "--speaker", "voice01")
    assert status == 1 and "no threshold" in out
    _, out, err = spkrec("identify", tmp_path / "model", genuine, "--json")
    assert "no threshold" in err and [(m["speaker"], m["accepted"]) for m in json.loads(out)] == [
        ("voice01", False)
    ]


def test_odd_names_stay_text(spkrec, speech, tmp_path):
    names = ["007", "NA", "=1+1", "Zoë, Jr.", "أحمد علي", "null"]
    takes = dict(zip(names, takes_of(speech, "enroll").values(), strict=False))
    root = folders(tmp_path / "my people", takes)
    (root / "007" / "._x.wav").write_bytes(b"junk")
    (root / ".DS_Store").write_bytes(b"junk")
    assert spkrec("enroll", tmp_path / "model", root).status == 0
    files = [paths[0] for paths in takes.values()]
    found = json.loads(spkrec("identify", tmp_path / "model", *files, "--json", "--closed-set").out)
    assert [row["speaker"] for row in found] == names


def test_a_repeated_name_is_refused_in_any_unicode_form_unless_replaced(spkrec, model_file, newcomers):
    first, second = newcomers
    decomposed = unicodedata.normalize("NFD", "Zoë")
    assert spkrec("enroll", model_file, *first, "--speaker", "Zoë").status == 0
    before = model_file.read_bytes()
    status, _, err = spkrec("enroll", model_file, *second, "--speaker", decomposed)
    assert status == 2 and "already enrolled" in err and model_file.read_bytes() == before
    assert spkrec("enroll", model_file, second[0].parent, "--speaker", decomposed, "--replace").status == 0
    assert len(Recognizer.load(model_file).entries) == 9
    old, new = (Recognizer.load(model_file).verify(takes[0], decomposed) for takes in (first, second))
    assert not old and new.score > old.score


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--speaker", "new", "--experiment", "ubm_baseline"], "another set-up"),
        (["--speaker", "new", "--experiment", "codebook_size"], "is a sweep"),
        (["--speaker", "new", "--experiment", "spekaer"], "choose from"),
        (["--speaker", "new", "--phrase", "open"], "cannot share a model"),
        (["--speaker", "new", "--false-accept", "0"], "false_accept"),
        (["--speaker", "new", "--false-accept", "nan"], "false_accept"),
        (["--speaker", "new", "--from", "."], "model.safetensors"),
        (["--speaker", " "], "not blank"),
        (["--phrase", "open"], "needs --speaker"),
        ([], "one recording"),
    ],
)
def test_a_refused_enrolment_leaves_the_file_as_it_was(options, cause, spkrec, model_file, stranger):
    before = model_file.read_bytes()
    status, _, err = spkrec("enroll", model_file, stranger, *options)
    assert status == 2 and cause in err and err.count("\n") == 1
    assert model_file.read_bytes() == before


def test_bad_files_are_all_listed_at_once_and_nothing_is_written(spkrec, speech, model_file, tmp_path):
    root = folders(tmp_path / "people", takes_of(speech, "enroll", *voices(1, 2)))
    (root / "voice01/empty.wav").touch()
    (root / "voice01/text.wav").write_text("not audio")
    soundfile.write(root / "voice02/silent.wav", torch.zeros(16000), 16000)
    soundfile.write(root / "voice02/nan.wav", torch.full([16000], torch.nan), 16000, "FLOAT")
    soundfile.write(root / "voice02/blip.wav", torch.randn(160), 16000)
    for command in ["enroll", tmp_path / "new", root], ["identify", model_file, *root.glob("*/*")]:
        status, out, err = spkrec(*command)
        assert (status, out) == (2, "") and "5 recordings cannot be used" in err
        assert all(f"{name}.wav" in err for name in ("empty", "text", "silent", "nan", "blip"))
    assert not (tmp_path / "new").exists()


def test_from_a_run_reuses_its_background_and_threshold_and_nothing_else(spkrec, speech, genuine, tmp_path):
    background = takes_of(speech, "background")
    for name, first in ("run", 0), ("other", 8):
        manifest = write_manifest(
            tmp_path / "list.csv",
            background=dict(list(background.items())[first : first + 8]),
            **{split: takes_of(speech, split, *voices(*range(2, 9))) for split in ("enroll", "test")},
        )
        settings = [
            f"data.path={manifest}",
            f"hydra.run.dir={tmp_path / name}",
            f"cache_dir={tmp_path}/cache",
        ]
        assert (
            spkrec("run", "experiment=ubm_baseline", "model.components=32", "figures=false", *settings)[0]
            == 0
        )
    model, takes = tmp_path / "model", takes_of(speech, "enroll")
    status, out, _ = spkrec("enroll", model, *takes["voice01"], "--speaker", "me", "--from", tmp_path / "run")
    assert status == 0 and "no rate is stated" in out and "0.01" not in out
    assert "made stricter until 10 are enrolled" in out
    threshold = Recognizer.load(tmp_path / "run/model.safetensors").system.decision.threshold()
    assert threshold is not None and Recognizer.load(model).verify(genuine, "me").threshold > threshold
    content = model.read_bytes()
    assert not any(text.encode() in content for text in ("voice0", "background0", str(tmp_path), "take_0"))

    again = ["enroll", model, *takes["voice02"], "--speaker", "you", "--from"]
    status, _, err = spkrec(*again, tmp_path / "other")
    assert status == 2 and "another set-up or background" in err and model.read_bytes() == content
    assert spkrec(*again, tmp_path / "run").status == 0


def test_a_cohort_of_the_runs_own_speakers_is_not_passed_on(speech, tmp_path, caplog):
    pooled = small("normalized_fusion")
    pooled.enroll(takes_of(speech, "enroll"))
    pooled.save(tmp_path / "model")
    assert not Recognizer.from_run(tmp_path / "model").system.state_dict()
    assert "only its set-up is reused" in caplog.text


def test_export_writes_a_smaller_file_that_can_still_grow(spkrec, model_file, genuine, stranger, tmp_path):
    out = tmp_path / "compact"
    assert spkrec("export", model_file, out).status == 0
    assert spkrec("export", model_file, out).status == 2
    whole, compact = (json.loads(spkrec("info", path, "--json").out) for path in (model_file, out))
    assert compact["file_bytes"] < whole["file_bytes"] and compact["threshold"] == whole["threshold"]
    assert whole["synthetic"] and "voice08" in spkrec("info", out).out
    before = spkrec("verify", out, genuine, "--speaker", "voice01")
    assert spkrec("enroll", out, stranger.parent, "--speaker", "new").status == 0
    assert spkrec("remove", out, "--speaker", "voice02").status == 0
    assert spkrec("verify", out, genuine, "--speaker", "voice01") == before
    assert "\tnew\t" in spkrec("identify", out, stranger, "--closed-set").out


def test_a_manifests_test_rows_are_not_enrolled(recognizer, speech):
    assert len({take.origin for take in recognizer.gallery.takes.rows}) == len(speech.split("enroll"))


def test_commands_import_only_what_they_need(model_file, genuine):
    script = f"""
import sys
from spkrec.cli import main
try:
    main(["--help"])
except SystemExit:
    assert "torch" not in sys.modules
assert main(["identify", {str(model_file)!r}, {str(genuine)!r}]) == 0
assert main(["verify", {str(model_file)!r}, {str(genuine)!r}, "--speaker", "voice01"]) == 0
assert not {{"hydra", "lightning", "omegaconf", "matplotlib", "tensorboard"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "enroll" in done.stdout, done.stderr
