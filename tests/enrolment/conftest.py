import shutil
from typing import NamedTuple

import pytest
from filelock import FileLock
from small_systems import manifest_of, takes_of

from spkrec import Recognizer
from spkrec.cli import main
from spkrec.data.synthetic import load_synthetic


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all of pytest-xdist's workers see."""
    base = tmp_path_factory.getbasetemp()
    return (base if worker_id == "master" else base.parent) / "enrolment"


@pytest.fixture(scope="session")
def speech(distinct_voices, tmp_path_factory):
    sizes = {"speakers": 8, "background_speakers": 16, "takes": 6, "seconds": 2.0}
    return distinct_voices(tmp_path_factory.mktemp("speech"), seed=0, **sizes)


@pytest.fixture(scope="session")
def filmed(shared):
    sizes = {"speakers": 6, "background_speakers": 0, "takes": 4, "phrases": 3}
    return load_synthetic(shared, seed=0, seconds=1.2, video=True, **sizes)


@pytest.fixture(scope="session")
def original(speech, shared):
    """The recommended set-up on the whole manifest, enrolled once."""
    path = shared / "original.safetensors"
    with FileLock(shared / "original.lock"):
        if not path.exists():
            assert main(["enroll", str(path), str(manifest_of(speech))]) == 0
    return path


@pytest.fixture
def model_file(original, tmp_path):
    return shutil.copy(original, tmp_path / "voices.safetensors")


@pytest.fixture
def recognizer(original):
    return Recognizer.load(original)


@pytest.fixture(scope="session")
def genuine(speech):
    """A take of voice01 that no model has enrolled."""
    return takes_of(speech, "test")["voice01"][0]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def spkrec(capsys):
    def command(*words):
        capsys.readouterr()
        outcome = Outcome(main([str(word) for word in words]), *capsys.readouterr())
        assert "Traceback" not in outcome.err
        return outcome

    return command
