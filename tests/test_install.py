"""The built wheel, installed apart from the checkout and used from an unrelated folder."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
THREE_COMMANDS = """
import sys
from spkrec.cli import main
from spkrec.data.corpus import read_recordings
takes = [str(row.source) for row in read_recordings(sys.argv[1]) if row.speaker == "voice01"]
assert main(["enroll", "voices", *takes, "--speaker", "voice01"]) == 0  # on the shipped background
assert main(["verify", "voices", takes[0], "--speaker", "voice01"]) == 0
assert main(["identify", "voices", takes[0]]) == 0
"""


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="assumes a venv with bin/")
def test_the_wheel_works_without_the_checkout(tmp_path):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    home, work = tmp_path / "venv", tmp_path / "elsewhere"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    run(
        *PIP,
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        *tmp_path.glob("*.whl"),
    )
    # A folder named in a .pth file lends its libraries. Its own .pth files, such as spkrec's, are not read.
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (site / "libraries.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    for name in "py.typed", "experiments/speaker.yaml", "kernels/cpu/simd.py":
        assert (site / "spkrec" / name).is_file()

    work.mkdir()
    kept = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "SPKREC_CACHE")}
    options = {
        "cwd": work,
        "env": kept | {"SPKREC_KERNELS": "torch"},
    }  # a new copy would compile every kernel
    assert run(python, "-c", "import spkrec; print(spkrec.__file__)", **options).startswith(str(site))
    corpus = ["data.speakers=3", "data.background_speakers=0", "data.takes=3"]
    run(home / "bin/spkrec", "run", "-m", "model.codes=2,4", "hydra.sweep.dir=sweep", *corpus, **options)
    results = [json.loads(path.read_text()) for path in work.glob("sweep/*/metrics.json")]
    assert len(results) == 2 and all(0 <= result["accuracy"] <= 1 for result in results)
    assert "\tvoice0" in run(python, "-c", THREE_COMMANDS, *work.rglob("manifest.csv"), **options)
