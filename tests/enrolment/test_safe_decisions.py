"""Decisions on a background whose threshold is trusted: one person, long takes, poor takes and matching."""

import logging

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from small_systems import manifest_of, small, takes_of

from spkrec import InputError, Recognizer
from spkrec.batch import Scores
from spkrec.data import quality
from spkrec.features import MFCC
from spkrec.models import GMMUBM
from spkrec.recognizer import System
from spkrec.scoring import Decision
from spkrec.scoring.decision import RATES, Evidence

RATE = 16000


@pytest.fixture(scope="module")
def group(speech):
    recognizer = Recognizer(System(front_ends={"audio": MFCC()}, model=GMMUBM(components=8, relevance=4.0)))
    recognizer.enroll(manifest_of(speech))
    return recognizer


@pytest.fixture(scope="module")
def scores(group, speech):
    """What each voice scores as voice01."""
    return {name: group.verify(paths[0], "voice01").score for name, paths in takes_of(speech, "test").items()}


@pytest.fixture(scope="module")
def stranger(scores):
    return min(scores, key=scores.get)


@pytest.fixture(scope="module")
def background(group, scores, stranger):
    """Its threshold is placed between voice01 and the stranger: these tests are of the rules around it."""
    trained = group.gallery.as_background()
    set_threshold(trained.system, (scores["voice01"] + scores[stranger]) / 2)
    return trained


def set_threshold(system, score):
    system.decision.given.set(score=torch.full_like(RATES, score), conditions=torch.tensor(2))


@pytest.fixture(scope="module")
def enrolment(speech):
    return {name: list(map(read, paths)) for name, paths in takes_of(speech, "enroll").items()}


@pytest.fixture(scope="module")
def tests(speech):
    return {name: list(map(read, paths)) for name, paths in takes_of(speech, "test").items()}


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def by_telephone(samples):
    return scipy.signal.resample(scipy.signal.resample(samples, len(samples) // 2), len(samples))


def too_loud(samples):
    return np.clip(8 * samples, -0.5, 0.5)


def enrolled(background, takes):
    recognizer = Recognizer(background)
    recognizer.enroll(takes, RATE)
    return recognizer


def test_one_person_is_scored_as_in_a_group_and_needs_nobody_else_for_a_threshold(
    background, enrolment, tests, scores, stranger
):
    alone = enrolled(background, {"voice01": enrolment["voice01"]})
    own, other = (alone.verify(tests[name][0], "voice01", sample_rate=RATE) for name in ("voice01", stranger))
    assert own and not other and own.score == pytest.approx(scores["voice01"], abs=1e-3)


def test_a_recording_that_is_mostly_other_voices_is_rejected_with_that_cause(
    background, enrolment, tests, stranger
):
    alone = enrolled(background, {"voice01": enrolment["voice01"]})
    own = np.concatenate(tests["voice01"] * 3)
    assert alone.verify(own, "voice01", sample_rate=RATE)

    other = np.concatenate(tests[stranger] * 3)
    mixed = np.concatenate([other, own, other])
    set_threshold(alone.system, alone.verify(mixed, "voice01", sample_rate=RATE).score - 0.01)
    match = alone.verify(mixed, "voice01", sample_rate=RATE)
    assert match.score > match.threshold and not match and "several voices" in match.reason


@pytest.mark.parametrize(("spoil", "cause"), [(by_telephone, quality.NARROW), (too_loud, quality.CLIPPED)])
def test_poor_takes_are_named_and_a_rejection_gives_their_flaw(
    spoil, cause, background, enrolment, tests, caplog, tmp_path
):
    with caplog.at_level(logging.WARNING):
        clean = enrolled(background, {"voice01": enrolment["voice01"]})
        assert not caplog.text
        enrolled(background, {"voice01": list(map(spoil, enrolment["voice01"]))}).save(tmp_path / "poor")
    assert f"enrolment takes are {cause}" in caplog.text
    poor, take = Recognizer.load(tmp_path / "poor"), tests["voice01"][0]
    for recognizer in clean, poor:
        set_threshold(recognizer.system, 1e9)
    assert cause in poor.verify(take, "voice01", sample_rate=RATE).reason
    assert cause in clean.verify(spoil(take), "voice01", sample_rate=RATE).reason
    assert cause not in clean.verify(take, "voice01", sample_rate=RATE).reason


def test_a_take_of_someone_else_is_named(background, speech, stranger, caplog):
    takes = takes_of(speech, "enroll")
    with caplog.at_level(logging.WARNING):
        Recognizer(background).enroll({"voice01": [*takes["voice01"], takes[stranger][0]]})
    assert "1 of 5 enrolment takes are unlike" in caplog.text and stranger in caplog.text


def test_matching_is_symmetric_and_tells_two_people_from_one(background, enrolment, stranger):
    recognizer = Recognizer(background)
    first, second, other = (
        np.concatenate(takes)
        for takes in (enrolment["voice01"][:2], enrolment["voice01"][2:], enrolment[stranger])
    )
    same, reverse = recognizer.match(first, second, RATE), recognizer.match(second, first, RATE)
    assert same and same.score == reverse.score
    assert not recognizer.match(first, other, RATE) and not recognizer.entries


def test_matching_is_refused_without_a_trained_background(enrolment):
    with pytest.raises(InputError, match="trained background"):
        small("gmm_ubm").match(*enrolment["voice01"][:2], RATE)


def checked_decision(**settings):
    decision = Decision(**settings)
    decision.fit(Evidence({"impostor": Scores.of(torch.randn(4000))}, 1000))
    decision.inherit()
    decision.given.set(conditions=torch.tensor(2))
    return decision


@pytest.mark.parametrize("shift", [-3.0, 3.0])
def test_a_group_tightens_a_checked_threshold_and_never_loosens_it(shift):
    decision, own = checked_decision(), shift + torch.randn(2000).double()
    before = decision.threshold()
    decision.tighten(own)
    assert (own > decision.threshold()).double().mean() <= 0.01
    assert decision.threshold() == pytest.approx(before + max(shift, 0), abs=0.4 * (shift > 0))


def test_only_a_threshold_that_was_never_checked_is_made_stricter_for_other_people():
    checked, unchecked = checked_decision(), Decision()
    unchecked.given.set(score=checked.given["score"], trials=checked.given["trials"])
    before = checked.threshold()
    checked.travel(), unchecked.travel()
    assert checked.threshold() == before < unchecked.threshold()


def test_alike_takes_raise_an_entrys_threshold_between_floor_and_ceiling():
    decision = Decision(own_weight=0.5, own_floor=2.0, own_ceiling=10.0)
    assert decision.surcharges(torch.tensor([torch.nan, -5.0, 6.0, 99.0])).tolist() == [0, 0, 2, 4]


def test_a_removed_speaker_leaves_no_flaw_behind_and_the_others_keep_theirs(background, enrolment):
    takes = {name: list(map(too_loud, enrolment[name])) for name in ("voice01", "voice02")}
    recognizer = enrolled(background, takes)
    recognizer.remove("voice01")
    assert recognizer.gallery.flaws == {("voice02", None): quality.CLIPPED}
