"""Enrolment, model files and torch's own machinery, with each kind of model."""

import copy
import pickle

import pytest
import torch
from small_systems import (
    MODELS,
    PASSWORD_MODELS,
    SPEAKER_MODELS,
    batches_of,
    same_tensors,
    small,
    takes_of,
    voices,
    write_manifest,
)

from spkrec import InputError, Recognizer
from spkrec.batch import Stream


def enrolled(kind, source):
    recognizer = small(kind)
    recognizer.enroll(source)
    return recognizer


def scores(recognizer, paths):
    return [match.score for match in recognizer.identify(paths, closed_set=True)]


@pytest.mark.parametrize("kind", SPEAKER_MODELS)
def test_a_model_file_is_enrolled_extended_reduced_and_exported(kind, speech, tmp_path):
    path, tests = tmp_path / "model", {name: takes[0] for name, takes in takes_of(speech, "test").items()}
    enrolled(kind, takes_of(speech, "enroll", *voices(*range(2, 9)))).save(path)
    with Recognizer.edit(path) as recognizer:
        recognizer.enroll(takes_of(speech, "enroll", "voice01"))
    matches = Recognizer.load(path).identify(list(tests.values()), closed_set=True)
    right = sum(match.speaker == name for match, name in zip(matches, tests, strict=True))
    assert right >= 6  # of 8, where chance names 1
    assert all(match.threshold is not None for match in matches)

    recognizer.save(tmp_path / "compact", compact=True)
    assert scores(Recognizer.load(tmp_path / "compact"), list(tests.values())) == [m.score for m in matches]

    recognizer.remove("voice03")
    recognizer.save(path)
    assert b"voice03" not in path.read_bytes()
    assert {take.speaker for take in recognizer.gallery.takes.rows} == set(tests) - {"voice03"}


@pytest.mark.parametrize("kind", SPEAKER_MODELS)
def test_a_removed_speaker_leaves_the_model_as_if_never_enrolled(kind, speech):
    never = enrolled(kind, takes_of(speech, "enroll", *voices(1, 2, 3, 4)))
    removed = copy.deepcopy(never)
    removed.enroll(takes_of(speech, "enroll", "voice05"))
    removed.remove("voice05")
    assert same_tensors(removed.system, never.system)


@pytest.mark.parametrize("kind", SPEAKER_MODELS)
def test_starting_from_a_run_keeps_nothing_of_its_speakers(kind, speech, tmp_path):
    """Two runs that share only their background must leave the same model."""
    background, starts = takes_of(speech, "background", *(f"background0{n}" for n in range(1, 5))), []
    for names in voices(1, 2, 3), voices(4, 5):
        manifest = write_manifest(
            tmp_path / "list.csv", background=background, enroll=takes_of(speech, "enroll", *names)
        )
        enrolled(kind, manifest).save(tmp_path / "model.safetensors", compact=True)
        starts.append(Recognizer.from_run(tmp_path))
    assert starts[0].entries == [] and same_tensors(*(start.system for start in starts))
    starts[0].enroll(takes_of(speech, "enroll", *voices(6, 7)))
    assert starts[0].system.model.size == 2


@pytest.mark.parametrize("kind", ["mlp", "pnn", "gmm_ubm"])
def test_an_exported_model_that_must_retrain_says_what_it_needs(kind, speech, tmp_path):
    enrolled(kind, takes_of(speech, "enroll", *voices(1, 2, 3))).save(tmp_path / "model", compact=True)
    recognizer = Recognizer.load(tmp_path / "model")
    with pytest.raises(InputError, match="no enrolment features"):
        recognizer.enroll(takes_of(speech, "enroll", "voice04"))
    with pytest.raises(InputError, match="no enrolment features"):
        recognizer.remove("voice01")
    assert len(recognizer.entries) == recognizer.system.model.size == 3


@pytest.fixture(scope="module", params=MODELS)
def trained(request, speech, filmed):
    """A model, a batch of tests, and their scores."""
    corpus = filmed if request.param in PASSWORD_MODELS else speech
    system = enrolled(request.param, takes_of(corpus, "enroll", *voices(1, 2, 3, 4))).system
    batch = batches_of(system, corpus.split("test")[:4])[0]
    expected = system.model(batch)
    assert expected.valid.all()
    return system, batch, expected.value


def test_copies_and_pickles_score_the_same(trained):
    system, batch, expected = trained
    for twin in copy.deepcopy(system), pickle.loads(pickle.dumps(system)):
        assert torch.equal(twin.model(batch).value, expected)


def test_double_precision_scores_the_same(trained):
    system, batch, expected = trained
    wide = batch.map(lambda stream: Stream(stream.values.double(), stream.lengths, stream.times))
    found = copy.deepcopy(system.model).double()(wide).value
    torch.testing.assert_close(found, expected, rtol=5e-3, atol=5e-3)


def test_autocast_and_compile_score_the_same(trained):
    system, batch, expected = trained
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(system.model(batch).value, expected)
    torch.compiler.reset()
    assert torch.equal(torch.compile(system.model, backend="aot_eager")(batch).value, expected)


def test_a_recognizer_in_double_precision_enrols_saves_and_loads(speech, genuine, tmp_path):
    recognizer = enrolled("normalized_fusion", takes_of(speech, "enroll", *voices(1, 2, 3, 4)))
    expected = scores(recognizer, genuine)
    recognizer.system.double()
    assert scores(recognizer, genuine) == pytest.approx(expected, abs=0.01)
    recognizer.save(tmp_path / "model")
    assert scores(Recognizer.load(tmp_path / "model"), genuine) == pytest.approx(expected, abs=0.01)


def test_enrolment_and_decisions_are_the_same_under_autocast(speech, genuine):
    takes = takes_of(speech, "enroll")
    expected = enrolled("normalized_fusion", takes).identify(genuine)
    with torch.autocast("cpu", torch.bfloat16):
        assert enrolled("normalized_fusion", takes).identify(genuine) == expected
