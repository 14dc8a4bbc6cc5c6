"""What every step promises, and each against its definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag, sqrtm
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm

from spkrec import models, steps
from spkrec.batch import Batch, Columns
from spkrec.component import build
from spkrec.models.crops import Crops
from spkrec.steps.projection import ProjectionTraining

STEPS = {
    "anchors": (lambda: steps.Anchor(components=4), models.Cosine),
    "eigenvoices": (lambda: steps.Anchor(components=4, space="eigenvoices"), models.Cosine),
    "supervector": (lambda: steps.Supervector(components=4, coarse=3), models.Cosine),
    "compensation": (lambda: steps.Compensation(components=4), lambda: models.VQ(codes=4)),
    "projection": (lambda: steps.Projection(components=4, epochs=2), lambda: models.VQ(codes=4)),
}


def vectors(step, batch):
    return step(batch).streams["audio"].values[:, 0]


@pytest.mark.parametrize("kind", STEPS)
def test_a_step_keeps_speakers_apart_and_treats_each_recording_by_itself(kind, speech, device):
    step, model = (make().to(device) for make in STEPS[kind])
    step.fit([speech(range(10, 40)).to(device)])
    model.enroll([step(speech(range(5), takes=4).to(device))])
    tests = speech(range(5), takes=4).to(device)
    assert (model(step(tests)).value.argmax(1) == tests.labels).float().mean() >= 0.9

    whole, row = step(tests).streams["audio"], torch.tensor([7], device=device)
    torch.testing.assert_close(
        step(tests.select(row)).streams["audio"], whole.select(row), atol=1e-3, rtol=1e-3
    )
    rebuilt = build(step.spec()).to(device)
    rebuilt.load_state_dict(step.state_dict())
    torch.testing.assert_close(rebuilt(tests).streams["audio"], whole)

    stream = tests.streams["audio"]
    unheard = step(Batch.of(stream.values, stream.lengths * (tests.labels != 0))).streams["audio"]
    assert torch.equal(unheard.lengths > 0, tests.labels != 0) and not unheard.values[tests.labels == 0].any()


def test_compensation_removes_a_channel_offset(speech):
    step, tests = steps.Compensation(components=4, strength=1.0), speech(range(4))
    step.fit([speech(range(10, 40))])
    moved = tests.map(lambda stream: stream.with_values(stream.values + 0.6))
    torch.testing.assert_close(step(moved).streams, step(tests).streams, atol=0.02, rtol=0)


def test_supervectors_follow_their_definition(speech):
    def doubled(batch):
        batch = batch.map(lambda s: s._replace(values=torch.cat([s.values, s.values.cos()], 2)))
        return replace(batch, columns={"audio": Columns(deltas=1)})

    def frames_of(batch):
        values, lengths, _ = batch.streams["audio"]
        return [row[:length].double().numpy() for row, length in zip(values, lengths, strict=True)]

    background, takes, tests = (doubled(speech(r, takes=1)) for r in (range(10, 40), range(3), range(3)))
    step, coarse = steps.Supervector(components=4, coarse=2, temperature=3.0), [0, 1, 5, 6]
    step.fit([background])
    sounds = models.GMMUBM(components=4)
    sounds.fit_background([background.map(lambda s: s._replace(values=s.values[..., coarse]))])
    weights, means, variances = (part.double().numpy() for part in vars(sounds.ubm).values())

    def shares(x):
        densities = norm.logpdf(x[:, None, coarse], means, variances**0.5).sum(2)
        return softmax((np.log(weights) + densities) / 3.0, axis=1).T

    everyone = np.concatenate(frames_of(background))
    counts = shares(everyone).sum(1)
    centres = shares(everyone) @ everyone / counts[:, None]
    scatters = [
        n * np.cov(everyone.T, aweights=p, bias=True) for n, p in zip(counts, shares(everyone), strict=True)
    ]
    pooled = sum(scatters) / counts.sum()
    covariances = block_diag(*((s + 100 * pooled) / (n + 100) for s, n in zip(scatters, counts, strict=True)))

    def offsets(x):
        n = shares(x).sum(1, keepdims=True)
        return ((shares(x) @ x - n * centres) / (n + 4)).ravel()

    whiten = np.linalg.inv(sqrtm(covariances))
    tested, enrolled = (np.array([whiten @ offsets(x) for x in frames_of(b)]) for b in (tests, takes))
    np.testing.assert_allclose(
        vectors(step, tests) @ step.pool([takes]).T, 1 - cdist(tested, enrolled, "cosine"), atol=1e-3
    )


def test_the_projection_lowers_its_loss_by_gradient(speech):
    step, background = steps.Projection(components=2, epochs=15), speech(range(10, 40), takes=1)
    shuffled = torch.rand(30, 120).masked_fill(background.streams["audio"].values[..., 0] == 0, 2).argsort(1)
    background = background.map(lambda s: s._replace(values=s.values[torch.arange(30)[:, None], shuffled]))
    step.fit([background])

    def loss(batch):
        ubm = models.GMMUBM(components=2)
        ubm.fit_background([batch])
        return ProjectionTraining(ubm.ubm, Crops([batch], "audio", 600, 64, 1, 0), 0.0).loss(batch)

    assert loss(step(background)) < loss(background)


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_epoch_has_one_crop_of_every_recording_and_as_many_minibatches_on_each_rank(ranks):
    lengths, numbered = torch.randint(5, 40, (2, 25)), torch.arange(40.0).expand(25, 40)[..., None]
    data = [Batch.of(numbered, own, torch.arange(25) + 25 * part) for part, own in enumerate(lengths)]
    loaders = [Crops(data, "audio", 10, 4, 2, seed=0).loader(rank, ranks) for rank in range(ranks)]
    epochs = []
    for epoch in range(2):
        for loader in loaders:
            loader.sampler.set_epoch(epoch)
        batches = [batch for loader in loaders for batch in loader]
        epochs.append(torch.cat([batch.labels for batch in batches]).tolist())
        for batch in batches:
            frames, sizes, _ = batch.streams["audio"]
            assert torch.equal(sizes, lengths.flatten()[batch.labels].clamp(max=10))
            assert torch.equal(frames[torch.arange(len(batch)), sizes - 1, 0], frames[:, 0, 0] + sizes - 1)
            assert (frames[:, 0, 0] + sizes <= lengths.flatten()[batch.labels]).all()
    assert len({len(loader) for loader in loaders}) == 1
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(50)) and epochs[0] != epochs[1]
