"""`spkrec cache` counts and clears what spkrec computed, and nothing else."""

import subprocess
import sys

import pytest
import torch

from spkrec.cli.cache import cache
from spkrec.data.cache import Cache
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError

HEX = "0123456789abcdef" * 2
USERS_FILES = [
    "voices.safetensors",
    f"features/{HEX}.safetensors",
    "features/notes.txt",
    "checkpoints/best.ckpt",
    f"synthetic/{HEX}/manifest.csv",
    "synthetic/mine/SYNTHETIC",
    "librispeech/LibriSpeech/dev-clean/84/a.flac",
]


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def corpus(folder, seed):
    sizes = {"speakers": 2, "background_speakers": 0, "takes": 2, "seconds": 1.0}
    return load_synthetic(folder / "synthetic", seed=seed, **sizes).recordings[0].source.parents[1]


def test_only_what_was_computed_is_counted_and_cleared(tmp_path, capsys):
    for name in USERS_FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(100_000))
    (corpus(tmp_path, seed=1) / "my_trials.txt").write_text("mine")
    users = [path for path in files(tmp_path) if path.suffix != ".lock"]
    corpus(tmp_path, seed=0)
    entries = Cache(tmp_path)
    for kind, key in [("features", "a"), ("features", "b"), ("parts", "a")]:
        with entries.lock(kind, key):
            entries.write(kind, key, {"values": torch.zeros(250_000)})
    (tmp_path / "parts" / f".{HEX}01234567.part").write_bytes(bytes(500_000))  # of a job that was killed
    everything = files(tmp_path)

    assert cache(False, tmp_path) == 0
    report = " ".join(capsys.readouterr().out.split())
    assert "features 2.0 MB parts 1.5 MB synthetic" in report and "checkpoints" not in report
    assert files(tmp_path) == everything

    assert cache(True, tmp_path) == 0
    assert files(tmp_path) == users
    assert not (tmp_path / "parts").exists()


def test_the_default_folder_is_that_of_runs_and_torch_is_not_imported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPKREC_CACHE", raising=False)
    assert cache(True, None) == 0
    assert str(tmp_path / ".spkrec-cache") in capsys.readouterr().out and not any(tmp_path.iterdir())
    monkeypatch.setenv("SPKREC_CACHE", str(tmp_path / "other"))
    script = (
        "import sys; from spkrec.cli.cache import cache; cache(False, None); print('torch' in sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert (lines[0], lines[-1]) == (f"In {tmp_path / 'other'}:", "False")


def test_a_file_is_no_cache_folder(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="not a folder"):
        cache(True, tmp_path / "file")
