"""On a background that stays, a change costs only the work of the speaker whom it concerns."""

import pytest
import torch
from small_systems import small, takes_of

from spkrec import Recognizer
from spkrec.data.takes import person_number
from spkrec.models import GMMUBM


@pytest.fixture(scope="module")
def sixteen(speech, tmp_path_factory):
    """The corpus's background speakers, enrolled on a background of its other speakers."""
    folder, pooled = tmp_path_factory.mktemp("fixed"), small("gmm_ubm")
    pooled.enroll(takes_of(speech, "enroll"))
    pooled.save(folder / "pooled")
    recognizer = Recognizer.from_run(folder / "pooled")
    recognizer.enroll(takes_of(speech, "background"))
    recognizer.save(folder / "model")
    return folder / "model"


def test_adding_and_removing_a_speaker_touches_nobody_else(sixteen, speech, genuine, monkeypatch):
    recognizer, touched = Recognizer.load(sixteen), set()
    before = recognizer.verify(genuine, "background03")
    with monkeypatch.context() as patches:
        read = GMMUBM.read
        patches.setattr(
            GMMUBM, "read", lambda model, batch: touched.update(batch.speakers.tolist()) or read(model, batch)
        )
        patches.setattr("spkrec.recognizer.enrolling.odd_takes", lambda *_: [])
        patches.setattr(GMMUBM, "fit_background", None)
        statistics = GMMUBM.statistics
        patches.setattr(
            GMMUBM,
            "statistics",
            lambda model, data: (
                touched.update(*(b.speakers.tolist() for b in data)) or statistics(model, data)
            ),
        )
        recognizer.enroll(takes_of(speech, "enroll", "voice01"))
        recognizer.remove("background07")
    assert touched == {person_number("voice01")}
    assert before.threshold is not None and recognizer.verify(genuine, "background03") == before
    assert recognizer.identify(genuine, closed_set=True)[0].speaker == "voice01"


def test_an_adapted_environment_stays_when_someone_enrols(speech):
    recognizer, takes = small("gmm_ubm"), takes_of(speech, "enroll")
    last = dict([takes.popitem()])
    recognizer.enroll(takes)
    before = recognizer.system.model.ubm.means
    recognizer.adapt_environment(takes_of(speech, "background")["background01"])
    adapted = recognizer.system.model.ubm.means
    recognizer.enroll(last)
    assert torch.equal(recognizer.system.model.ubm.means, adapted) and not torch.equal(adapted, before)
    assert recognizer.system.decision.threshold() is not None


def test_a_private_file_gives_a_private_export_and_is_not_mapped(spkrec, model_file, tmp_path):
    model_file.chmod(0o600)
    assert spkrec("export", model_file, tmp_path / "compact").status == 0
    assert (tmp_path / "compact").stat().st_mode & 0o777 == 0o600
    recognizer = Recognizer.load(model_file)
    before = {name: tensor.clone() for name, tensor in recognizer.gallery.takes.tensors().items()}
    with model_file.open("r+b") as file:
        file.write(bytes(model_file.stat().st_size))
    torch.testing.assert_close(recognizer.gallery.takes.tensors(), before)
