"""`spkrec extract` and `Recognizer.embed`."""

import kaldiio
import numpy as np
import pytest
import torch
from small_systems import manifest_of, small, takes_of

from spkrec import InputError, Recognizer
from spkrec.data.audio import read_audio
from spkrec.recognizer import embeddings


@pytest.fixture(scope="module")
def vectors_file(speech, tmp_path_factory):
    recognizer, path = small("supervector"), tmp_path_factory.mktemp("extraction") / "model"
    recognizer.enroll({name: takes[0] for name, takes in takes_of(speech, "enroll").items()})
    recognizer.save(path)
    return path


def test_vectors_are_keyed_as_in_a_run_and_their_cosines_are_the_scores(
    spkrec, vectors_file, speech, tmp_path, monkeypatch
):
    monkeypatch.setattr(embeddings, "SECONDS_AT_ONCE", 40)
    for name in "all.npz", "all.ark":
        assert spkrec("extract", vectors_file, manifest_of(speech), "--out", tmp_path / name).status == 0
    vectors, kaldi = np.load(tmp_path / "all.npz"), dict(kaldiio.load_ark(str(tmp_path / "all.ark")))
    assert set(vectors) == set(kaldi) == {row.key for row in speech.recordings}
    assert all(np.array_equal(vectors[key], kaldi[key]) for key in kaldi)
    recognizer, enrolled, test = (
        Recognizer.load(vectors_file),
        speech.split("enroll")[0],
        speech.split("test")[-1],
    )
    score = recognizer.verify(test.source, enrolled.speaker).score
    assert vectors[enrolled.key] @ vectors[test.key] == pytest.approx(score, abs=1e-4)
    embedded = recognizer.embed([test.source, read_audio(enrolled, 16000)], sample_rate=16000)
    np.testing.assert_allclose(torch.stack(embedded), [vectors[test.key], vectors[enrolled.key]], atol=1e-4)


def test_frames_are_the_front_ends(spkrec, vectors_file, speech, tmp_path):
    row = speech.recordings[0]
    assert (
        spkrec("extract", vectors_file, row.source.parent, "--out", tmp_path / "x.npz", "--frames").status
        == 0
    )
    waveform = read_audio(row, 16000)
    frames, _ = Recognizer.load(vectors_file).system.front_ends["audio"]((waveform - waveform.mean())[None])
    np.testing.assert_allclose(np.load(tmp_path / "x.npz")[row.source.name], frames[0], atol=1e-4)


def test_what_cannot_be_extracted_is_refused_and_writes_nothing(spkrec, vectors_file, genuine, tmp_path):
    for words, cause in [
        ((genuine, "--out", tmp_path / "x.txt"), ".npz or .ark"),
        ((genuine, "--out", tmp_path / "x.npz", "--device", "cuda:99"), "cuda:99 cannot be used"),
        ((tmp_path / "absent.csv", "--out", tmp_path / "x.npz"), "no such file"),
    ]:
        status, _, err = spkrec("extract", vectors_file, *words)
        assert status == 2 and cause in err
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="makes no vectors"):
        small("vq").embed(genuine)
