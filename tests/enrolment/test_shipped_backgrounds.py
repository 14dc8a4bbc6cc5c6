"""The backgrounds inside the package, and the commands that start on them."""

import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from small_systems import manifest_of, takes_of

from spkrec import Recognizer
from spkrec.data import load_corpus
from spkrec.recognizer import shipped
from spkrec.recognizer.background import same_setup

CLASSICAL = ["speaker", "speaker_telephone", "password", "password_compact", "password_video"]


def test_they_are_small():
    assert set(CLASSICAL) <= set(shipped.names())
    assert sum(path.stat().st_size for path in shipped.FOLDER.iterdir()) < 25e6


@pytest.mark.parametrize("name", CLASSICAL)
def test_each_has_its_experiments_set_up_a_checked_threshold_and_no_frames(name):
    recognizer = Recognizer(name)
    system = recognizer.system
    assert same_setup(system, Recognizer(name, pooled=True).system)
    assert system.decision.checked and system.decision.threshold() is not None
    assert not recognizer.entries and not recognizer.gallery.takes.rows
    assert not [key for key in system.state_dict() if "frames" in key]


@pytest.mark.parametrize("name", CLASSICAL)
def test_a_dc_offset_changes_no_score(name, speech):
    takes = [0.8 * soundfile.read(path)[0] for path in takes_of(speech, "enroll")["voice01"]]
    phrase, scores = "open" if name.startswith("password") else None, []
    for offset in 0.0, 0.1:
        recognizer = Recognizer(name)
        recognizer.system.augment.snr_db = []  # a changed take's copies would draw other noise
        recognizer.enroll({("me", phrase): [take + offset for take in takes[1:]]}, 16000)
        scores.append(recognizer.verify(takes[0] - offset, "me", sample_rate=16000).score)
    assert scores[0] is not None and scores[1] == pytest.approx(scores[0], rel=0.01, abs=0.05)


def test_a_run_uses_one_only_when_asked(spkrec, speech, tmp_path):
    settings = [f"data.path={manifest_of(speech)}", f"cache_dir={tmp_path}/cache", "figures=false"]
    settings += ["experiment=speaker_telephone", "decision.false_accept=null"]
    own = spkrec("run", *settings, f"hydra.run.dir={tmp_path}/own").out
    given = spkrec("run", *settings, f"hydra.run.dir={tmp_path}/given", "background=shipped").out
    assert "trained on" in own and "shipped" not in own
    assert "taken from shipped" in given and "trained on" not in given


@pytest.fixture(scope="module")
def readers(corpora):
    corpus = load_corpus(corpora / "librispeech/same_chapter.csv", seed=0)
    return takes_of(corpus, "enroll"), takes_of(corpus, "test")


def test_a_household_of_three_is_known_and_its_visitors_are_not(spkrec, readers, tmp_path):
    enrolment, tests = readers
    household, model = sorted(enrolment)[:3], tmp_path / "team.safetensors"
    for name in household:
        (tmp_path / "voices" / name).mkdir(parents=True)
        for path in enrolment[name]:
            shutil.copy(path, tmp_path / "voices" / name)
    assert "false-accept rate of 0.01" in spkrec("enroll", model, tmp_path / "voices").out

    def named(people):
        files = [path for name in people for path in tests[name]]
        return [row["speaker"] for row in json.loads(spkrec("identify", model, *files, "--json").out)]

    truth = [name for name in household for _ in tests[name]]
    assert sum(map(str.__eq__, truth, map(str, named(household)))) >= len(truth) - 2
    visitors = named(sorted(tests)[3:])
    assert len(visitors) > 100 and sum(name is not None for name in visitors) <= 2
    claims = [spkrec("verify", model, tests[name][0], "--speaker", household[0]) for name in household]
    assert [claim.status for claim in claims] == [0, 1, 1]


def test_a_take_of_someone_else_is_called_unlike_the_others_and_clean_takes_seldom_are(readers, caplog):
    first, *others = list(readers[0].items())[:7]
    (name, own), intruder = first, others[-1][1][0]
    Recognizer().enroll({name: [*own, intruder], **dict(others[:-1])})
    assert re.search("[123] of 43 enrolment takes are unlike", caplog.text) and intruder.name in caplog.text


def test_match_says_whether_two_recordings_hold_one_person(spkrec, readers, tmp_path):
    def joined(name, takes):
        path = tmp_path / f"{name}.wav"
        soundfile.write(path, np.concatenate([soundfile.read(take)[0] for take in takes]), 16000)
        return path

    enrolment, tests = readers
    first, second = sorted(enrolment)[:2]
    known = joined("known", enrolment[first][:3])
    assert spkrec("match", known, joined("same", tests[first])).status == 0
    assert spkrec("match", known, joined("other", tests[second])).status == 1
