"""Thresholds keep their stated rate on people whom they have never seen."""

import pytest
import soundfile
import torch
from small_systems import batches_of, small, takes_of, voices, write_manifest

from spkrec import InputError, Recognizer
from spkrec.batch import Scores
from spkrec.features import MFCC
from spkrec.models import GMMUBM, VQ
from spkrec.models.base import Gate
from spkrec.recognizer import System, enrolling
from spkrec.scoring import Decision, Normalized
from spkrec.scoring.decision import Evidence


def fitted(impostor_scores, people=20, **settings):
    decision = Decision(**settings)
    decision.fit(Evidence({"impostor": Scores.of(impostor_scores)}, people))
    return decision


@pytest.mark.parametrize("entries", [1, 5, 50, 500])
def test_the_best_of_many_entries_keeps_the_rate(entries):
    decision = fitted(torch.randn(400))
    passed = decision.accepts(Scores.of(torch.randn(4000, entries)), entries).any(1)
    assert passed.double().mean() <= 0.01 and decision.threshold(entries) < 10


def test_invalid_and_tied_scores_are_never_accepted():
    assert not fitted(torch.randn(400)).accepts(Scores.of(torch.tensor([torch.nan, torch.inf]))).any()
    assert not fitted(torch.ones(400)).accepts(Scores.of(torch.ones(1)))


def test_no_rate_is_stated_that_the_trials_cannot_show():
    assert fitted(torch.randn(99)).threshold() is None
    assert fitted(torch.randn(400), people=4).threshold() is None
    decision = fitted(torch.randn(400))
    decision.inherit()
    assert decision.threshold() is not None
    decision.false_accept = 0.001
    assert decision.threshold() is None and not decision.accepts(Scores.of(torch.tensor([1e9])))


def test_a_gate_without_a_threshold_passes_nothing():
    scores = Scores.of(torch.tensor([99.0, 99.0]), sync_score=torch.tensor([99.0, torch.nan]))
    decision = fitted(torch.randn(400))
    decision.gates = [Gate("sync_score", ("dubbed",), 0.05, "")]
    assert decision.accepts(scores).tolist() == [False, True]


@pytest.fixture(scope="module")
def crowd(distinct_voices, tmp_path_factory):
    sizes = {"speakers": 24, "background_speakers": 0, "takes": 8, "seconds": 2.0}
    return distinct_voices(tmp_path_factory.mktemp("crowd"), seed=1, **sizes)


def shares_of_strangers_accepted(recognizer, rows):
    """By `verify`, and by `identify`."""
    system = recognizer.system
    scores = Scores.concatenate([system.model(batch) for batch in batches_of(system, rows)])
    named = system.decision.accepts(scores, len(recognizer.entries)).any(1)
    return system.decision.accepts(scores).double().mean(), named.double().mean()


def test_the_rate_holds_on_strangers_and_the_speakers_own_new_takes_pass(crowd, speech):
    recognizer = Recognizer(System(front_ends={"audio": MFCC()}, model=Normalized(model=VQ(codes=16))))
    recognizer.enroll(takes_of(crowd, "enroll"))
    verified, identified = shares_of_strangers_accepted(recognizer, speech.recordings)
    assert verified <= 0.02 and identified <= 0.04  # 1 %, and room for chance
    own = [recognizer.verify(row.source, row.speaker) for row in crowd.split("test")]
    assert sum(map(bool, own)) >= 0.8 * len(own)


def test_the_rate_holds_where_the_folds_are_too_small_for_the_models_cohort(crowd, speech):
    recognizer = small("normalized_fusion")
    recognizer.enroll(takes_of(crowd, "enroll", *voices(*range(1, 11))))
    verified, identified = shares_of_strangers_accepted(recognizer, speech.recordings)
    assert recognizer.system.decision.threshold() is not None and verified <= 0.02 and identified <= 0.04


def test_a_few_speakers_move_a_given_threshold_up_but_never_down():
    decision = fitted(torch.randn(4000), people=40)
    decision.inherit()
    before = decision.threshold()
    for shift in -3, 3:
        decision.fit(Evidence({"impostor": Scores.of(shift + torch.randn(400))}, 5))
        assert decision.threshold() == pytest.approx(before + max(shift, 0), abs=0.7 * (shift > 0))


def test_neither_a_take_nor_its_noisy_copy_trains_the_model_that_it_calibrates(speech, monkeypatch):
    trained, overlaps = set(), []
    monkeypatch.setattr(enrolling, "odd_takes", lambda *_: [])  # it only compares a speaker's takes

    def watch(name, record):
        method = getattr(GMMUBM, name)
        monkeypatch.setattr(
            GMMUBM, name, lambda self, data, *rest: record(self, data) or method(self, data, *rest)
        )

    def people(batches):
        return {person for batch in batches for person in batch.speakers.tolist()}

    watch("fit_background", lambda model, data: trained.clear() or trained.update(people(data)))
    watch("enroll", lambda model, data: trained.update(people(data)))
    watch("score_pairs", lambda model, batch: overlaps.append(people([batch]) & trained))
    recognizer = small("gmm_ubm")
    recognizer.system.augment.snr_db = [20.0]
    recognizer.enroll(takes_of(speech, "enroll"))
    assert overlaps and not any(overlaps) and recognizer.system.decision.threshold() is not None


def test_one_long_take_each_is_enough_for_a_threshold(speech):
    takes = takes_of(speech, "background", *(f"background0{number}" for number in range(1, 7)))
    recognizer = small("gmm_ubm")
    joined = {n: torch.cat([torch.from_numpy(soundfile.read(p)[0]) for p in takes[n]] * 2) for n in takes}
    recognizer.enroll(joined, sample_rate=16000)
    assert recognizer.system.decision.threshold() is not None


@pytest.mark.parametrize(("kind", "lasts"), [("vq", True), ("gmm_ubm", False), ("pnn", False)])
def test_a_threshold_outlives_its_speakers_only_where_scores_ignore_the_others(kind, lasts, speech, tmp_path):
    recognizer = small(kind)
    recognizer.enroll(takes_of(speech, "enroll", *voices(*range(1, 7))))
    recognizer.save(tmp_path / "model")
    threshold = recognizer.system.decision.threshold()
    assert threshold is not None
    for name in voices(6, 5):
        recognizer.remove(name)
    started = Recognizer.from_run(tmp_path / "model")
    started.enroll(takes_of(speech, "enroll", *voices(7, 8)))
    assert recognizer.system.decision.threshold() == (threshold if lasts else None)
    cautious = started.system.decision.threshold()
    assert cautious > threshold if lasts else cautious is None


def test_two_speakers_get_a_threshold_from_background_rows_or_dev_rows(speech, tmp_path):
    two, others = takes_of(speech, "enroll", *voices(1, 2)), takes_of(speech, "background")
    for split in "background", "dev":
        recognizer = small("vq" if split == "dev" else "gmm_ubm")
        recognizer.enroll(write_manifest(tmp_path / "list.csv", enroll=two, **{split: others}))
        threshold = recognizer.system.decision.threshold()
        recognizer.enroll(takes_of(speech, "enroll", "voice03"))
        assert threshold is not None and recognizer.system.decision.threshold() == threshold


def test_a_speaker_who_is_in_the_cohort_too_cannot_be_half_removed(speech, tmp_path):
    manifest = write_manifest(
        tmp_path / "list.csv",
        enroll=takes_of(speech, "enroll", *voices(1, 2)),
        background=takes_of(speech, "test"),
    )
    recognizer = small("normalized_fusion")
    recognizer.enroll(manifest)
    with pytest.raises(InputError, match="in the background too"):
        recognizer.remove("voice01")
    recognizer.save(tmp_path / "model")
    assert not Recognizer.from_run(tmp_path / "model").system.state_dict()


def test_a_new_environment_withdraws_the_threshold(speech, genuine):
    recognizer = small("gmm_ubm")
    recognizer.enroll(takes_of(speech, "enroll"))
    recognizer.adapt_environment(takes_of(speech, "background")["background01"])
    assert "new environment" in recognizer.verify(genuine, "voice01").reason
