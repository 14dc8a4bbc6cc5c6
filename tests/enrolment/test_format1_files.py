"""Files of format 1 must keep opening, and keep their scores."""

import json

import pytest
import torch
from make_format1 import FOLDER, answers, take_for
from small_systems import MODELS

from spkrec import Recognizer, models, storage


@pytest.mark.parametrize("kind", MODELS)
def test_a_stored_file_opens_whole_and_scores_the_same(kind, tmp_path):
    path = FOLDER / f"{kind}.safetensors"
    Recognizer.load(path).save(tmp_path / "again")
    torch.testing.assert_close(storage.read_model(tmp_path / "again")[1], storage.read_model(path)[1])
    found, expected = answers(kind), json.loads(path.with_suffix(".json").read_text())
    assert found["entries"] == expected.pop("entries") and None not in found["scores"]
    slack = 0.03 if kind == "pnn" else 2e-3  # on another processor, one of a PNN's votes may go elsewhere
    for name, values in expected.items():
        assert found[name] == (values and pytest.approx(values, rel=slack, abs=slack))


def test_a_stored_file_can_still_be_edited():
    recognizer = Recognizer.load(FOLDER / "vq.safetensors")
    recognizer.enroll({"new": take_for("vq")})
    recognizer.remove("voice02")
    assert recognizer.system.synthetic and recognizer.identify(take_for("vq"))[0].speaker == "new"


def test_every_shipped_model_has_a_stored_file():
    stored = {type(part).__name__ for make in MODELS.values() for part in make().models()}
    assert set(models.__all__) - stored == {"GMM", "Model"}
