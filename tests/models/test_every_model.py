"""What the runner and the recognizer rely on, whichever model they hold."""

import pytest
import torch

from spkrec import kernels, models
from spkrec.batch import Batch
from spkrec.component import build
from spkrec.errors import InputError
from spkrec.scoring import Normalized


def ubm(**settings):
    return models.GMMUBM(components=4, **settings)


MODELS = {
    "vq": lambda: models.VQ(codes=5),
    "gmm": lambda: models.SpeakerGMM(components=4),
    "gmm_full": lambda: models.SpeakerGMM(components=4, covariance="full"),
    "gmm_shared": lambda: models.SpeakerGMM(components=4, covariance="shared"),
    "map": ubm,
    "map_all": lambda: ubm(map_variances=True, map_weights=True, scoring="exact"),
    "mllr": lambda: ubm(adaptation="mllr", scoring="linear"),
    "liamap": lambda: ubm(adaptation="liamap"),
    "pnn": lambda: models.PNN(codes=8),
    "pnn_frames": lambda: models.PNN(codes=None, max_seconds=2, output="log_posterior"),
    "dtw": models.DTW,
    "hmm": lambda: models.HMM(components=2),
    "hmm_ordered": lambda: models.HMM(topology="left_to_right", training_method="viterbi", scoring="viterbi"),
    "mlp": lambda: models.MLP(batch_size=64, epochs=40),
    "mlp_single": lambda: models.MLP(single_network=True, layers=2, batch_size=64, epochs=40),
    "gmm_mlp": lambda: models.GMMMLP(components=8, batch_size=64, epochs=40),
    "fusion": lambda: models.Fusion(members=[Normalized(model=models.VQ(codes=4)), Normalized(model=ubm())]),
    "symmetric": lambda: Normalized(model=ubm(), symmetric=True, top=10),
}


@pytest.fixture(params=MODELS)
def trained(request, speech, device):
    model = MODELS[request.param]().to(device)
    model.fit_background([speech(range(10, 40)).to(device)])
    model.enroll([speech(range(5)).to(device), speech(range(5)).to(device)])
    return model


def test_it_identifies_and_scores_each_trial_by_itself(trained, speech, device):
    tests = speech(range(5), takes=4).to(device)
    scores = trained(tests)
    assert scores.valid.all()
    assert (scores.value.argmax(1) == tests.labels).float().mean() >= 0.9

    def same(value, expected):
        torch.testing.assert_close(value, expected, atol=2e-3, rtol=1e-4)

    pairs = torch.tensor([[7, 4], [0, 0], [7, 1]], device=device)
    same(trained(tests, pairs).value, scores.value[pairs[:, 0], pairs[:, 1]])
    same(trained(tests.select(pairs[:1, 0])).value, scores.value[7:8])
    with kernels.use("torch"):
        same(trained(tests).value, scores.value)

    rebuilt = build(trained.spec()).to(device)
    rebuilt.load_state_dict(trained.state_dict())
    same(rebuilt(tests).value, scores.value)

    stream = tests.streams["audio"]
    unheard = trained(Batch.of(stream.values, stream.lengths * (tests.labels != 0)))
    assert torch.equal(unheard.valid.all(1), tests.labels != 0)
    assert (unheard.value[tests.labels == 0] == -torch.inf).all()

    same(trained.with_rows({}).with_rows(trained.rows())(tests).value, scores.value)
    assert trained.with_rows({}).size == 0 and trained.size == 5

    if not any(model.joint for model in trained.models()):
        trained.keep(torch.tensor([3, 1], device=device))
        same(trained(tests).value, scores.value[:, [3, 1]])
        trained.enroll([speech([7]).to(device)])
        assert (trained(speech([7]).to(device)).value.argmax(1) == 2).all()


def test_a_nan_entry_is_invalid_and_spoils_no_other(speech):
    model = models.Fusion(members=[models.VQ(codes=2), models.SpeakerGMM(components=2)])
    model.enroll([speech(range(3))])
    model.members[1].enrolled["means"][1] = torch.nan
    scores = model(speech(range(3)))
    assert scores.valid.all(0).tolist() == [True, False, True]
    assert (scores.value.argmax(1) != 1).all()


def test_a_take_shorter_than_the_shortest_path_is_invalid(speech):
    model = models.HMM(states=8, components=1, topology="left_to_right")
    model.enroll([speech(range(2))])
    scores = model(Batch.of(torch.randn(2, 8, 5), torch.tensor([8, 7])))
    assert scores.valid.tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.VQ(codes=0),
        lambda: models.VQ(codes=2.5),
        lambda: models.SpeakerGMM(covariance="round"),
        lambda: ubm(relevance=float("nan")),
        lambda: ubm(adaptation="liamap", scoring="linear"),
        lambda: models.Fusion(members=[models.VQ()], weights=[1.0, 2.0]),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError, match="cannot take"):
        make()
