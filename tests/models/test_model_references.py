"""Each model's scores against their definition, computed another way."""

import numpy as np
import pytest
import torch
from hmmlearn.hmm import GMMHMM
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.neighbors import KernelDensity

from spkrec import models
from spkrec.batch import Batch
from spkrec.scoring import Normalized


def first_take(batch):
    stream = batch.streams["audio"]
    return stream.values[0, : stream.lengths[0]].double().numpy()


def recorded(curves):
    def driver(stage, data):
        while not stage.done:
            curves.setdefault(stage.name, []).append({k: float(v) for k, v in stage.step(data).items()})

    return driver


def test_vq_scores_the_mean_distance_to_the_nearest_code(speech):
    model, tests = models.VQ(codes=6), speech(range(3))
    model.enroll([speech(range(3))])
    expected = [-cdist(first_take(tests), codes).min(1).mean() for codes in model.enrolled["codebooks"]]
    np.testing.assert_allclose(model(tests).value[0], expected, rtol=1e-5)


def test_pnn_frames_vote_for_the_highest_kernel_density(speech):
    model, tests = models.PNN(codes=8), speech(range(4))
    model.enroll([speech(range(4))])
    patterns = model.enrolled["patterns"].numpy()
    width = model.spread * patterns.reshape(-1, 5).std(0)
    densities = [
        KernelDensity().fit(own / width).score_samples(first_take(tests) / width) for own in patterns
    ]
    votes = np.bincount(np.argmax(densities, 0), minlength=4)
    np.testing.assert_allclose(model(tests).value[0], votes / votes.sum())


def test_the_limit_on_seconds_keeps_the_first_frames(speech):
    model, takes = models.PNN(codes=None, max_seconds=0.5), speech(range(2))
    model.enroll([takes])
    assert torch.equal(model.enrolled["patterns"], takes.streams["audio"].values[:2, :50])


def test_hmm_scores_equal_hmmlearn_and_baum_welch_climbs(speech):
    model, tests, curves = models.HMM(states=3, components=2), speech(range(2)), {}
    model.enroll([speech(range(2), takes=4)], recorded(curves))
    climb = [step["log_likelihood"] for step in curves["hmm"][-model.iterations :]]
    assert (np.diff(climb) > -1e-4).all() and climb[-1] > climb[0]
    own = {name: tensor[1].double().numpy() for name, tensor in model.enrolled.tensors().items()}
    reference = GMMHMM(3, 2, covariance_type="diag")
    reference.startprob_, reference.transmat_ = np.full(3, 1 / 3), own["transitions"]
    reference.weights_, reference.means_, reference.covars_ = own["weights"], own["means"], own["variances"]
    frames = first_take(tests)
    assert model(tests).value[0, 1] == pytest.approx(reference.score(frames) / len(frames), rel=1e-4)


def test_mlp_scores_its_mean_sigmoid_output_and_stops_early(speech):
    model, tests, curves = models.MLP(epochs=500, patience=2, learning_rate=0.1), speech(range(3)), {}
    model.enroll([speech(range(3))], recorded(curves))
    assert len(curves["backpropagation"]) < 500
    w0, b0, w1, b1 = (model.enrolled[f"layer{n}"][2].double() for n in range(4))
    hidden = torch.sigmoid(w0 @ torch.tensor(first_take(tests)).T + b0)
    assert model(tests).value[0, 2] == pytest.approx(float(torch.sigmoid(w1 @ hidden + b1).mean()), abs=1e-5)


def test_gmm_ubm_is_the_ratio_of_an_adapted_mixture(speech):
    model, takes, tests = models.GMMUBM(components=4, scoring="exact"), speech([0], takes=1), speech([0])
    model.fit_background([speech(range(10, 30))])
    model.enroll([takes])
    ubm, frames = models.GMM(**vars(model.ubm)), torch.tensor(first_take(tests)).float()
    speaker = ubm.adapt(ubm.statistics(torch.tensor(first_take(takes)).float()))
    expected = (speaker.log_prob(frames) - ubm.log_prob(frames)).mean()
    assert model(tests).value[0, 0] == pytest.approx(float(expected), abs=1e-4)


def moved(batch, offset):
    return batch.map(lambda stream: stream._replace(values=stream.values + offset))


@pytest.mark.parametrize("adaptation", ["map", "mllr", "liamap"])
def test_the_ubm_follows_an_environment_and_the_entries_stay(speech, adaptation):
    model = models.GMMUBM(components=4, adaptation=adaptation)
    model.fit_background([speech(range(10, 40))])
    model.enroll([speech(range(8))])
    stored = {name: tensor.clone() for name, tensor in model.enrolled.tensors().items()}
    before = model.ubm.merged()[0]
    model.adapt_environment([moved(speech(range(10, 40)), 0.8)])
    assert all(torch.equal(model.enrolled[name], tensor) for name, tensor in stored.items())
    torch.testing.assert_close(model.ubm.merged()[0], before + 0.8, atol=0.1, rtol=0)
    tests = moved(speech(range(8)), 0.8)
    assert (model(tests).value.argmax(1) == tests.labels).float().mean() >= 0.85


@pytest.mark.parametrize("top", [None, 4])
@pytest.mark.parametrize("method", ["z", "t", "s", "cohort"])
def test_normalisation_follows_its_formula_and_leaves_out_the_claimed_speaker(speech, method, top):
    background, takes, tests = speech(range(10), takes=1), speech([2, 20]), speech([2, 20, 21])
    model, plain, cohort = (
        Normalized(model=models.VQ(codes=4), method=method, top=top),
        *(models.VQ(codes=4) for _ in range(2)),
    )
    model.fit_background([background])
    for one, data in ((model, takes), (plain, takes), (cohort, background)):
        one.enroll([data])
    raw, by_test, by_entry = (
        plain(tests).value.numpy(),
        cohort(tests).value.numpy(),
        plain(background).value.T,
    )
    expected = np.empty_like(raw)
    for (test, entry), score in np.ndenumerate(raw):
        others = [person for person in range(10) if person != (2, 20)[entry]]
        z, t = (np.sort(np.asarray(row)[others])[::-1][:top] for row in (by_entry[entry], by_test[test]))
        z_score, t_score = (score - z.mean()) / z.std(), (score - t.mean()) / t.std()
        ratio = score - logsumexp(t) + np.log(len(t))
        expected[test, entry] = {"z": z_score, "t": t_score, "s": (z_score + t_score) / 2, "cohort": ratio}[
            method
        ]
    np.testing.assert_allclose(model(tests).value, expected, atol=1e-3)


def test_symmetric_normalisation_measures_an_entry_by_its_takes_and_keeps_no_frames(speech):
    background, takes, tests = speech(range(10), takes=1), speech([20, 21]), speech([20, 22])
    model, plain, cohort = (
        Normalized(model=models.VQ(codes=4), method="z", symmetric=True),
        *(models.VQ(codes=4) for _ in range(2)),
    )
    model.fit_background([background])
    for one, data in ((model, takes), (plain, takes), (cohort, background)):
        one.enroll([data])
    by_take = cohort(takes).value.view(2, 2, 10)  # (take, entry, cohort)
    expected = (plain(tests).value - by_take.mean((0, 2))) / by_take.std(2, correction=0).mean(0)
    np.testing.assert_allclose(model(tests).value, expected, atol=1e-3)
    assert sum(tensor.numel() for tensor in model.background.tensors().values()) == 10 + 10 * 4 * 5


def test_cosine_compares_directions():
    model = models.Cosine()
    model.enroll(
        [Batch.of(torch.tensor([[[3.0, 0.0]], [[0.0, 1.0]]]), torch.ones(2).long(), torch.zeros(2).long())]
    )
    assert model(Batch.of(torch.tensor([[[5.0, 0.0]]]), torch.ones(1).long())).value == pytest.approx(
        0.5**0.5
    )
