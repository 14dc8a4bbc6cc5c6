from dataclasses import replace

import pytest
import torch
from small_systems import small

from spkrec.recognizer.background import Background
from spkrec.recognizer.decisions import score_matrix
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.own_takes import ONLY_TAKE, own_scores, sibling_scores
from spkrec.recognizer.streams import extract


def fitted(kind, rows):
    system = small(kind).system
    system.decision.piece_seconds = 10.0
    return Background.fit(system, extract(system, rows), Fitter())


@pytest.mark.parametrize("kind", ["supervector", "normalized_fusion", "password"])
def test_sibling_scores_are_those_of_takes_enrolled_alone(kind, speech, filmed):
    corpus = filmed if kind == "password" else speech
    background = fitted(kind, corpus.split("background") or corpus.split("test"))
    system, by_entry = background.system, {}
    for row in corpus.split("enroll"):
        by_entry.setdefault(row.entry, []).append(row)
    couples = [by_entry[entry][:2] for entry in sorted(by_entry)[:4]]

    def score(enrolled, tested):
        gallery = Gallery.on(background).add(extract(system, [enrolled]), Fitter())
        return float(score_matrix(gallery, extract(system, [tested])).value)

    rows = [row for couple in reversed(couples) for row in couple]
    pairs, scores = sibling_scores(system, extract(system, rows))
    assert sorted(pairs.tolist()) == [[row, row ^ 1] for row in range(len(rows))]
    expected = [score(rows[enrolled], rows[tested]) for tested, enrolled in pairs.tolist()]
    assert scores.tolist() == pytest.approx(expected, abs=1e-2)


def test_takes_meet_themselves_in_halves(speech):
    system = fitted("supervector", speech.split("background")).system
    row, noise = speech.split("enroll")[0], torch.randn(16000)
    repeated = replace(row, source=noise.repeat(2), sample_rate=16000, speaker="a")
    changing = replace(repeated, source=torch.cat([noise, noise.cumsum(0).diff(n=3) / 3]), speaker="b")
    other = replace(repeated, source=noise.diff(n=3).repeat(2) / 3)
    twice = [replace(take, speaker="c") for take in (repeated, other)]
    same, different, unlike_takes = own_scores(system, extract(system, [repeated, changing, *twice])).tolist()
    assert same == pytest.approx(ONLY_TAKE, abs=0.02) and different < 0.8 * ONLY_TAKE
    assert unlike_takes == pytest.approx(1, abs=0.02)
