"""Model files under kills, full disks, races and damage."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import save_file
from small_systems import small, takes_of, voices

from spkrec import InputError, Recognizer, storage
from spkrec.cli import main
from spkrec.features import Embedding
from spkrec.models import Cosine
from spkrec.recognizer import System


@pytest.fixture
def path(speech, tmp_path):
    recognizer = small("vq")
    recognizer.enroll(takes_of(speech, "enroll", *voices(1, 2)))
    recognizer.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_and_then_a_kill_leave_the_old_file_whole(path):
    script = f"""
import os, resource, signal
from spkrec.cli import main
command, limits = ["remove", {str(path)!r}, "--speaker", "voice01"], resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
assert main(command) == 2
assert not [name for name in os.listdir({str(path.parent)!r}) if name.endswith(".part")]
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main(command)
"""
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL and "cannot be written" in done.stderr, done.stderr
    assert path.read_bytes() == before and list(path.parent.glob("*.part"))
    with Recognizer.edit(path) as recognizer:  # the dead process holds no lock
        recognizer.remove("voice02")
    assert not list(path.parent.glob("*.part"))


@pytest.mark.parametrize("exists", [True, False])
def test_enrolments_at_once_all_count(exists, path, speech):
    path = path if exists else path.with_name("new")
    names, setup = voices(3, 4, 5), [] if exists else ["--experiment", "ubm_baseline"]
    takes = takes_of(speech, "enroll")
    commands = [["enroll", str(path), *map(str, takes[name]), "--speaker", name, *setup] for name in names]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(main, commands)) == [0, 0, 0]
    assert [name for name, _ in Recognizer.load(path).entries] == voices(1, 2) * exists + names


def test_an_error_while_editing_saves_nothing(path):
    before = path.read_bytes()
    with pytest.raises(InputError), Recognizer.edit(path) as recognizer:
        recognizer.remove("voice01")
        recognizer.remove("nobody")
    assert path.read_bytes() == before


def test_saving_keeps_permissions_and_follows_links(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with Recognizer.edit(link) as recognizer:
        recognizer.remove("voice01")
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert Recognizer.load(path).entries == [("voice02", None)]


def rewritten(change):
    """Damage that comes with a correct checksum."""

    def damage(path):
        _, description, tensors = storage.read_model(path)
        change(description)
        storage.write_model(path, description, tensors)

    return damage


def edited(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "empty": (edited(lambda data: b""), "damaged"),
    "cut off": (edited(lambda data: data[:-100]), "damaged"),
    "one bit": (edited(lambda data: data[:-1] + bytes([data[-1] ^ 1])), "checksum"),
    "renamed speaker": (edited(lambda data: data.replace(b"voice01", b"voice09")), "checksum"),
    "newer": (edited(lambda data: data.replace(b'format":"2"', b'format":"3"')), "upgrade spkrec"),
    "pickle": (lambda path: torch.save({"weight": torch.ones(2)}, path), "not a spkrec model"),
    "foreign": (lambda path: save_file({"weight": torch.ones(2)}, path), "not a spkrec model"),
    "a function": (rewritten(lambda d: d["spec"].update(_target_="builtins.print")), "not a known component"),
    "no system": (rewritten(lambda d: d.update(spec={})), "no system"),
    "later setting": (rewritten(lambda d: d["spec"]["model"].update(magic=1)), "no setting 'magic'"),
    "lost name": (rewritten(lambda d: d["entries"].pop()), "names"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_model_file_is_named_and_never_overwritten(kind, path, spkrec, genuine):
    damage, cause = DAMAGE[kind]
    damage(path)
    before = path.read_bytes()
    for command in ("verify", "enroll"):
        status, _, err = spkrec(command, path, genuine, "--speaker", "voice01")
        assert status == 2 and str(path) in err and cause in err and err.count("\n") == 1
    assert path.read_bytes() == before


def test_a_missing_model_file_leaves_nothing_behind(spkrec, tmp_path):
    status, _, err = spkrec("remove", tmp_path / "typo" / "model", "--speaker", "x")
    assert status == 2 and "no such model file" in err and not list(tmp_path.iterdir())
    assert "it is a folder" in spkrec("info", tmp_path).err


def test_interpolations_in_a_file_stay_text(genuine, tmp_path, spkrec):
    recognizer = small("vq")
    recognizer.enroll({"${oc.env:HOME}": genuine})
    recognizer.save(tmp_path / "model")
    assert json.loads(spkrec("info", tmp_path / "model", "--json").out)["entries"] == [
        ["${oc.env:HOME}", None]
    ]


def test_a_system_that_could_not_be_loaded_is_not_saved(tmp_path):
    system = System(front_ends={"audio": Embedding(network=torch.nn.AdaptiveAvgPool1d(4))}, model=Cosine())
    with pytest.raises(InputError, match="could not be loaded again"):
        Recognizer(system).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
