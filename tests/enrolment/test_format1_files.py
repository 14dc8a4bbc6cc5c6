"""Files of format 1 must keep opening, keep their scores, and still gain and lose speakers.

The files in format1/ were written by the first release, from the synthetic corpus. They stand for files that
users hold, so they are never written again.
"""

import json
from pathlib import Path

import pytest
import torch
from small_systems import takes_of

from spkrec import InputError, Recognizer, storage

FOLDER = Path(__file__).with_name("format1")
KINDS = sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def take_for(kind):
    return FOLDER / ("password.mp4" if kind.startswith("password") else "speech.flac")


def assert_answers_as_stored(recognizer, kind):
    expected = json.loads((FOLDER / f"{kind}.json").read_text())
    matches = [recognizer.verify(take_for(kind), *entry) for entry in expected["entries"]]
    found = {
        "scores": [match.score for match in matches],
        "parts": [value for match in matches for _, value in sorted(match.parts.items())],
        "threshold": matches[0].threshold,
    }
    assert None not in found["scores"]
    slack = 0.03 if kind == "pnn" else 2e-3  # on another processor, one of a PNN's votes may go elsewhere
    for name, values in found.items():
        assert values == (expected[name] and pytest.approx(expected[name], rel=slack, abs=slack))
    return expected["entries"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_file_opens_whole_and_scores_the_same_in_either_format(kind, tmp_path):
    path = FOLDER / f"{kind}.safetensors"
    Recognizer.load(path).save(tmp_path / "again")
    for recognizer in Recognizer.load(path), Recognizer.load(tmp_path / "again"):
        assert assert_answers_as_stored(recognizer, kind) == [list(entry) for entry in recognizer.entries]
    (old_format, _, old), (new_format, _, new) = (
        storage.read_model(path),
        storage.read_model(tmp_path / "again"),
    )
    assert (old_format, new_format) == (1, 2)
    for name, tensor in old.items():
        if not (kind.startswith("nested") and "_values" in name):
            assert any(tensor.shape == kept.shape and torch.equal(tensor, kept) for kept in new.values()), (
                name
            )


@pytest.mark.parametrize("kind", ["vq", "gmm", "hmm", "nested", "nested_compact"])
def test_a_stored_file_gains_and_loses_a_speaker_and_the_others_keep_their_scores(kind, speech):
    recognizer = Recognizer.load(FOLDER / f"{kind}.safetensors")
    before = [recognizer.verify(take_for(kind), *entry).score for entry in recognizer.entries]
    takes = takes_of(speech, "background")["background16"]
    recognizer.enroll({"new": takes[:4]})
    leads = [
        recognizer.verify(take, "new").score - recognizer.verify(take, "voice01").score
        for take in (takes[0], take_for(kind))  # the stored take is voice01's
    ]
    assert leads[0] > max(leads[1], 0)
    recognizer.remove("voice01")
    recognizer.remove("new")
    after = [recognizer.verify(take_for(kind), *entry).score for entry in recognizer.entries]
    assert recognizer.gallery.synthetic and after == pytest.approx(before[1:], abs=1e-4)


def test_a_stored_pooled_file_without_its_takes_still_says_what_it_needs():
    with pytest.raises(InputError, match="no enrolment features"):
        Recognizer.load(FOLDER / "compensated.safetensors").remove("voice01")
