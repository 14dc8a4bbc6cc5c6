"""I-vectors, linear maps and PLDA as steps and a model: streamed, resumable, and safe on little data."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA as ReferencePCA

from spkrec.batch import Batch
from spkrec.errors import InputError
from spkrec.functional import ClassSums, discriminants, plda_scores, train_plda
from spkrec.models import PLDA, Cosine, scatter
from spkrec.models.stages import plain_loop
from spkrec.steps import LDA, PCA, WCCN, IVector, LengthNorm, SpeakerOffset


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def as_batch(vectors, labels=None):
    return Batch.of(vectors[:, None], torch.ones(len(vectors), dtype=torch.long), labels)


def values(batch):
    return batch.streams["audio"].values[:, 0]


def in_pieces(batch, size):
    return [batch.select(rows) for rows in torch.randperm(len(batch)).split(size)]


def voices(speakers, takes, size=12):
    """Speakers differ in eight dimensions. Four others vary far more, from take to take."""
    labels, vectors = torch.arange(speakers * takes) % speakers, 0.1 * torch.randn(speakers * takes, size)
    vectors[:, :8] += torch.randn(speakers, 8)[labels]
    vectors[:, 8:12] *= 100
    return as_batch(vectors + 3, labels)


def accuracy(steps, model, background, others):
    """Of identifying the second take of each of the others from the first."""
    for step in steps:
        step.fit([background])
        background, others = step(background), step(others)
    model.fit_background([background])
    first, second = torch.arange(len(others)).view(2, -1)
    model.enroll([others.select(first)])
    return (model(others.select(second)).value.argmax(1) == others.labels[second]).float().mean()


@pytest.mark.parametrize(
    ("steps", "model"),
    [
        ([LDA(size=8)], Cosine()),
        ([WCCN()], Cosine()),
        ([], PLDA()),
        ([LDA(), LengthNorm()], PLDA()),
        ([SpeakerOffset()], Cosine()),
    ],
)
def test_they_find_the_speakers_that_cosine_scoring_misses(steps, model):
    background, others = voices(100, 6), voices(20, 2)
    assert accuracy([], Cosine(), background, others) < 0.4
    assert accuracy(steps, model, background, others) > 0.9


@pytest.mark.parametrize("limit", [1024, 50])
def test_plda_works_with_more_dimensions_than_recordings(monkeypatch, limit):
    monkeypatch.setattr(scatter, "MAX_DIMENSIONS", limit)
    assert accuracy([], PLDA(), voices(30, 3, size=200), voices(20, 2, size=200)) > 0.8


@pytest.mark.parametrize("limit", [1024, 20])
def test_pca_is_scikit_learns_even_without_a_covariance_matrix(monkeypatch, limit):
    monkeypatch.setattr(scatter, "MAX_DIMENSIONS", limit)
    batch, step = voices(30, 3, size=60), PCA(size=4)
    step.fit(in_pieces(batch, 17))
    expected = ReferencePCA(4).fit_transform(values(batch).double().numpy())
    np.testing.assert_allclose(values(step(batch)).abs(), np.abs(expected), atol=1e-2)


def test_a_speaker_offset_points_to_the_posterior_mean_in_units_of_the_noise():
    batch, step = voices(100, 6), SpeakerOffset()
    step.fit(in_pieces(batch, 70))
    vectors = values(batch).double()
    plda = train_plda(ClassSums.of(vectors, batch.labels, 100))
    offsets = (vectors - vectors.mean(0)) @ torch.linalg.solve(plda.between + plda.within, plda.between)
    expected = offsets @ torch.linalg.solve(plda.within, offsets.T)  # products do not depend on the axes
    expected = expected / expected.diag().outer(expected.diag()).sqrt()
    found = values(step(batch)).double()
    torch.testing.assert_close(found @ found.T, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("speakers", "takes", "left_out"), [(1, 1, True), (30, 1, True), (19, 2, True), (20, 2, False)]
)
def test_a_speaker_offset_leaves_a_fusion_to_the_others_on_too_little_data(speakers, takes, left_out):
    step, others = SpeakerOffset(min_speakers=20), voices(5, 2)
    step.fit([voices(speakers, takes)])
    model = Cosine()
    model.enroll([step(others)])
    scores = model(step(others))
    assert scores.valid.all() and bool((scores.value == 0).all()) == left_out
    assert any("needs 20 background speakers" in note for note in step.notes()) == left_out


@pytest.mark.parametrize(("first", "again"), [(20, 14), (14, 20)])
def test_a_speaker_offset_stays_in_or_out_when_it_is_fitted_again_for_thresholds(first, again):
    step = SpeakerOffset(min_speakers=20)
    step.fit([voices(first, 2)])
    step.hold_scale()
    step.fit([voices(again, 2)])
    assert step.left_out == (first < 20)


def test_wccn_whitens_frames_within_speakers():
    labels, lengths = torch.arange(10), torch.randint(5, 30, (10,))
    frames = torch.randn(10, 30, 3) @ torch.randn(3, 3) + 5 * torch.randn(10, 1, 3)
    batch, step = Batch.of(frames, lengths, labels), WCCN(shrinkage=0.0)
    step.fit([batch])
    rows = [row[:length] for row, length in zip(step(batch).streams["audio"].values, lengths, strict=True)]
    centred = torch.cat([row - row.mean(0) for row in rows])
    torch.testing.assert_close(centred.T @ centred / (len(centred) - 10), torch.eye(3), atol=1e-2, rtol=0)


def test_the_model_scores_all_of_an_entrys_takes_and_any_list_of_pairs():
    background, takes, tests = voices(60, 4), voices(50, 3).select(torch.arange(120)), voices(50, 1)
    takes.streams["audio"].lengths[[0, 49, 99]] = 0  # entry 0 loses a take, and entry 49 both
    model = PLDA()
    model.fit_background(in_pieces(background, 50))
    model.enroll(in_pieces(takes, 25))

    sums = ClassSums.of(values(background), background.labels, 60)
    ratios, axes = discriminants(**vars(train_plda(sums)))
    heard = takes.streams["audio"].lengths > 0
    entries = ClassSums.of((values(takes)[heard] - sums.mean) @ axes, takes.labels[heard], 50)
    means = entries.sums / entries.counts[:, None]
    expected = plda_scores((values(tests) - sums.mean) @ axes, means, entries.counts, ratios)
    scores = model(tests)
    torch.testing.assert_close(scores.value[:, :49], expected[:, :49], atol=1e-3, rtol=1e-4)
    assert not scores.valid[:, 49].any()
    pairs = torch.stack([torch.arange(49), torch.randperm(49)], 1)
    torch.testing.assert_close(
        model(tests, pairs).value, expected[pairs[:, 0], pairs[:, 1]], atol=1e-3, rtol=1e-4
    )


def recordings(speakers, takes):
    """Frames of four sounds, which each speaker moves within one small space."""
    shared = torch.Generator().manual_seed(1)
    sounds, space = 8 * torch.randn(4, 6, generator=shared), torch.randn(4, 6, 8, generator=shared)
    means = sounds + 0.3 * torch.einsum("kdr,sr->skd", space, torch.randn(speakers, 8))
    labels = torch.arange(speakers * takes) % speakers
    frames = means[labels[:, None], torch.randint(4, (len(labels), 150))] + torch.randn(len(labels), 150, 6)
    return Batch.of(frames, torch.randint(100, 151, (len(labels),)), labels)


@pytest.mark.parametrize("coarse", [None, 4])
def test_ivectors_tell_speakers_apart_whatever_their_batch(coarse):
    step, others = IVector(size=8, components=4, coarse=coarse), recordings(20, 2)
    assert accuracy([step, LengthNorm()], PLDA(), recordings(40, 3), others) > 0.9
    alone = step(others.select(torch.tensor([3])))
    torch.testing.assert_close(values(alone)[0], values(step(others))[3], atol=1e-3, rtol=0)
    frames = others.streams["audio"].values.requires_grad_()
    values(step(others))[3].sum().backward()
    assert frames.grad[3].any() and not frames.grad[4].any()


@pytest.mark.parametrize("make", [lambda: IVector(size=5, components=4), lambda: LDA(size=3)])
def test_training_is_the_same_in_other_batches_and_when_resumed(monkeypatch, make):
    monkeypatch.setattr(scatter, "MAX_DIMENSIONS", 5)
    batch, whole, resumed, states = recordings(20, 2), make(), make(), []

    def saving(stage, data):
        stage.step(data)
        states.append(stage.state())
        plain_loop(stage, data)

    def resuming(stage, data):
        stage.restore(states.pop(0))
        plain_loop(stage, data)

    whole.fit([batch], saving)
    resumed.fit(in_pieces(batch, 7), resuming)
    torch.testing.assert_close(values(resumed(batch)), values(whole(batch)), atol=1e-2, rtol=0)


def test_what_cannot_be_learnt_is_refused_with_its_cause():
    once = voices(10, 1)
    for data, cause in [
        ([once], "no background speaker has two different recordings"),
        ([once, once], "no background speaker has two different recordings"),
        ([voices(1, 5)], "at least two background speakers"),
        ([voices(1, 1)], "at least two background recordings"),
        ([as_batch(torch.full((4, 3), torch.nan))], "NaN"),
    ]:
        for fit in (PLDA().fit_background, LDA().fit, WCCN().fit, SpeakerOffset().fit):
            with pytest.raises(InputError, match=cause):
                fit(data)
    with pytest.raises(InputError, match="its input has 12 dimensions"):
        LDA(size=13).fit([voices(10, 2)])
    with pytest.raises(InputError, match="only 12 values"):
        IVector(size=13, components=2).fit([recordings(2, 2)])
