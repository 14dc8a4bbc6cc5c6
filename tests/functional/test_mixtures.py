import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from sklearn.mixture import GaussianMixture

from spkrec import kernels
from spkrec.functional import (
    LinearTransform,
    Mixture,
    apply_mllr,
    gather_statistics,
    liamap,
    map_adapt,
    maximize,
    mean_log_likelihoods,
    mllr,
)
from spkrec.functional.adaptation import linear_scores
from spkrec.functional.em import MIN_COUNT, growth_schedule, split_components
from spkrec.functional.mixture import likeliest_components, selected_log_likelihoods
from spkrec.functional.padding import all_pairs

both_forms = pytest.mark.parametrize("backend", ["auto", "torch"])
both_shapes = pytest.mark.parametrize("full", [False, True], ids=["diagonal", "full"])


def random_mixture(components=5, dim=3, full=False):
    variances = (
        torch.diag_embed(0.5 + torch.rand(components, dim)) + 0.3
        if full
        else 0.5 + torch.rand(components, dim)
    )
    return Mixture(torch.rand(components).softmax(0), torch.randn(components, dim), variances)


def whole(frames):
    """Lengths and slots that put frames (T, D) in a batch of one."""
    return torch.tensor([[len(frames)], [0]], device=frames.device)


def statistics(frames, mixture):
    lengths, slots = whole(frames)
    return gather_statistics(frames[None], lengths, mixture, slots, 1)[0]


def log_likelihood(frames, mixture):
    return mean_log_likelihoods(
        frames[None], whole(frames)[0], mixture[None], all_pairs(1, 1, frames.device)
    )[0]


def reference_logits(frames, mixture):
    parts = zip(
        *(t.double().cpu().numpy() for t in (mixture.weights, mixture.means, mixture.variances)), strict=True
    )
    x = frames.double().cpu().numpy()
    return np.stack([np.log(w) + scipy.stats.multivariate_normal(m, v).logpdf(x) for w, m, v in parts], 1)


def train(frames, components, full=False):
    variances = torch.eye(frames.shape[1]) if full else torch.ones(frames.shape[1])
    mixture = Mixture(torch.ones(1), frames[:1], variances[None]).to(frames.device)
    empty = torch.tensor([False], device=frames.device)
    for size in growth_schedule(components, iterations=5, between_splits=2):
        mixture = split_components(mixture[None], empty[None], size)[0]
        gathered = statistics(frames, mixture)
        mixture, empty = maximize(gathered, mixture), gathered.counts < MIN_COUNT
    return mixture


def assert_same(found, expected, **tolerances):
    torch.testing.assert_close(vars(found), vars(expected), **tolerances)


@both_forms
@both_shapes
def test_likelihoods_equal_scipy(device, backend, full):
    frames, mixture = 3 * torch.randn(300, 3), random_mixture(full=full)
    expected = scipy.special.logsumexp(reference_logits(frames, mixture), 1).mean()
    with kernels.use(backend):
        assert log_likelihood(frames.to(device), mixture.to(device)).item() == pytest.approx(expected)


@both_forms
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance", ["diag", "full", "tied"])
def test_em_equals_scikit_learn(device, backend, covariance):
    frames, mixture = torch.randn(900, 3) @ torch.randn(3, 3) + torch.randn(900, 3), random_mixture()
    variances = torch.ones(5, 3) if covariance == "diag" else torch.eye(3).expand(5, 3, 3)
    mixture = Mixture(torch.full((5,), 0.2), mixture.means, variances).to(device)
    start = {"weights_init": [0.2] * 5, "means_init": mixture.means.cpu().numpy()}
    start["precisions_init"] = (variances[0] if covariance == "tied" else variances).numpy()
    peer = GaussianMixture(5, covariance_type=covariance, max_iter=4, tol=0, reg_covar=0, **start)
    peer.fit(frames.double().numpy())
    with kernels.use(backend):
        for _ in range(4):
            mixture = maximize(statistics(frames.to(device), mixture), mixture, shared=covariance == "tied")
    np.testing.assert_allclose(mixture.weights.cpu(), peer.weights_, atol=1e-5)
    np.testing.assert_allclose(mixture.means.cpu(), peer.means_, atol=1e-4)
    np.testing.assert_allclose(mixture.variances.cpu() - torch.tensor(peer.covariances_), 0, atol=1e-4)


@both_forms
@both_shapes
def test_statistics_add_up_across_chunks_and_ignore_padding(device, backend, full):
    frames, mixture = torch.randn(3, 400, 3, device=device), random_mixture(full=full).to(device)
    frames[1, 130:] = frames[2] = torch.nan
    lengths, slots = torch.tensor([[400, 130, 0], [1, 1, 0]], device=device)
    with kernels.use(backend):
        batched = gather_statistics(frames, lengths, mixture, slots, 2)
        joined = torch.cat([frames[0], frames[1, :130]])
        pieces = statistics(joined[:7], mixture) + statistics(joined[7:], mixture)
    assert_same(batched[1], pieces, atol=1e-3, rtol=1e-5)
    assert not any(tensor.any() for tensor in batched[0].tensors())


@both_forms
@both_shapes
def test_a_shift_of_ten_thousand_keeps_the_variances(device, backend, full):
    frames = torch.cat([torch.randn(300, 3) - 3, 0.5 * torch.randn(200, 3) + 3]).to(device)
    frames[:, 1:] = torch.randn(500, 2) + 0.1 * frames[:, :1].cpu()
    with kernels.use(backend):
        near, far = (train(x, 2, full).variances.flatten().sort().values for x in (frames, frames + 10_000))
    torch.testing.assert_close(far, near, atol=5e-3, rtol=0)


@both_forms
@both_shapes
@pytest.mark.parametrize("case", ["repeated frames", "constant column"])
def test_degenerate_data_give_a_finite_model(device, backend, full, case):
    frames = torch.randn(500 if case == "repeated frames" else 20, 4, device=device)
    frames[(slice(200),) if case == "repeated frames" else (..., 2)] = 7.0
    with kernels.use(backend):
        mixture = train(frames, 64, full)
        assert log_likelihood(frames, mixture) > log_likelihood(frames, train(frames, 1, full))
    assert all(tensor.isfinite().all() for tensor in vars(mixture).values())
    assert (mixture.spreads > 0).all() and mixture.weights.sum().item() == pytest.approx(1)


def test_an_unused_component_is_refilled_from_the_heaviest(device):
    frames = torch.randn(100, 1, device=device)
    mixture = Mixture(torch.ones(2) / 2, torch.tensor([[0.0], [1000.0]]), torch.ones(2, 1)).to(device)
    gathered = statistics(frames, mixture)
    refilled = split_components(maximize(gathered, mixture)[None], gathered.counts[None] < MIN_COUNT, 2)[0]
    assert (statistics(frames, refilled).counts > 30).all()


@both_forms
@both_shapes
def test_autocast_changes_no_likelihood(device, backend, full):
    frames, mixture = torch.randn(100, 3, device=device), random_mixture(full=full).to(device)
    with kernels.use(backend):
        expected = log_likelihood(frames, mixture)
        with torch.autocast(device.type, torch.bfloat16):
            assert log_likelihood(frames, mixture) == expected


def test_map_follows_reynolds(device):
    frames, prior, relevance = torch.randn(60, 3) + 1, random_mixture(), 4.0
    x, posteriors = frames.numpy(), scipy.special.softmax(reference_logits(frames, prior), 1)
    w, m, v = (tensor.numpy() for tensor in vars(prior).values())
    n = posteriors.sum(0)[:, None]
    trust = n / (n + relevance)
    means = trust * (posteriors.T @ x) / n + (1 - trust) * m
    variances = trust * (posteriors.T @ x**2) / n + (1 - trust) * (v + m**2) - means**2
    weights = (trust * n / 60 + (1 - trust) * w[:, None])[:, 0]
    prior = prior.to(device)
    found = map_adapt(prior, statistics(frames.to(device), prior), relevance, variances=True, weights=True)
    for tensor, expected in zip(
        vars(found).values(), (weights / weights.sum(), means, variances), strict=True
    ):
        np.testing.assert_allclose(tensor.cpu(), expected, atol=1e-5)


def test_mllr_is_weighted_least_squares(device):
    frames, prior = 1.5 * torch.randn(200, 3) + 1, random_mixture(8)
    posteriors = scipy.special.softmax(reference_logits(frames, prior), 1)
    design = np.tile(np.insert(prior.means.numpy(), 3, 1, axis=1), (200, 1))
    rows = []
    for d in range(3):
        root = np.sqrt(posteriors / prior.variances[:, d].numpy()).ravel()
        rows.append(np.linalg.lstsq(design * root[:, None], frames[:, d].numpy().repeat(8) * root)[0])
    prior = prior.to(device)
    maps = mllr(prior, statistics(frames.to(device), prior), relevance=0)
    np.testing.assert_allclose(maps.cpu(), rows, atol=1e-4)
    np.testing.assert_allclose(apply_mllr(prior, maps).means.cpu(), design[:8] @ np.array(rows).T, atol=1e-4)


def test_without_frames_every_adaptation_keeps_the_prior(device):
    prior = random_mixture(2).to(device)
    nothing = statistics(torch.zeros(0, 3, device=device), prior)
    assert_same(map_adapt(prior, nothing, 16, variances=True, weights=True), prior)
    assert_same(apply_mllr(prior, mllr(prior, nothing, 16)), prior)
    assert_same(liamap(prior, nothing, 16)(prior), prior)


def test_liamap_recovers_a_scale_and_shift_and_composes(device):
    prior = random_mixture(1).to(device)
    channel = LinearTransform(*torch.tensor([[2, 0.5, 1], [1, -1, 0]], device=device))
    noise = torch.randn(1000, 3, device=device)
    source = prior.means + prior.variances.sqrt() * (noise - noise.mean(0)) / noise.std(0, correction=0)
    first = liamap(prior, statistics(channel.scale * source + channel.shift, prior), relevance=1e-6)
    assert_same(first, channel, atol=1e-4, rtol=0)
    prior = random_mixture().to(device)
    gathered = statistics(source, first(prior))
    second = liamap(first(prior), gathered, relevance=4)
    adapted = map_adapt(first(prior), gathered, 4, variances=True)
    torch.testing.assert_close(second.after(first)(prior).merged(), adapted.merged())
    assert_same(second.after(first)(prior), second(first(prior)))


@both_forms
@pytest.mark.parametrize("count", [1, 3, 50])
def test_top_components_score_as_brute_force(device, backend, count):
    frames, ubm = torch.randn(250, 3, device=device), random_mixture(9).to(device)
    speaker = map_adapt(ubm, statistics(frames + 1, ubm), 4)
    best = np.argsort(-reference_logits(frames, ubm), 1)[:, :count]
    expected = scipy.special.logsumexp(np.take_along_axis(reference_logits(frames, speaker), best, 1), 1)
    batch, pairs = (frames[None], whole(frames)[0]), all_pairs(1, 1, device)
    with kernels.use(backend):
        selection = likeliest_components(*batch, ubm, count)
        found = selected_log_likelihoods(*batch, speaker[None], pairs, selection, ubm.centre())
    assert selection[0].tolist() == best.tolist() and found.item() == pytest.approx(expected.mean())


def test_linear_scores_are_the_ratio_to_first_order(device):
    frames, ubm = torch.randn(100, 3, device=device).double(), random_mixture().to(device, torch.float64)
    speaker = Mixture(ubm.weights, ubm.means + 1e-5 * torch.randn_like(ubm.means), ubm.variances)
    ratio = log_likelihood(frames, speaker) - log_likelihood(frames, ubm)
    found = linear_scores(ubm, speaker.means[None], statistics(frames, ubm)[None])
    assert found.item() == pytest.approx(ratio.item(), rel=1e-3)


@both_shapes
@pytest.mark.parametrize("shared", [False, True])
def test_gradcheck_through_an_em_step(device, full, shared):
    start = random_mixture(2, full=full).to(device, torch.float64)

    def step(frames, weights, means, variances):
        mixture = Mixture(weights, means, (variances + variances.mT) / 2 if full else variances)
        return tuple(vars(maximize(statistics(frames, mixture), mixture, shared=shared)).values())

    inputs = [t.requires_grad_() for t in (torch.randn(30, 3, device=device).double(), *vars(start).values())]
    assert torch.autograd.gradcheck(step, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "adapt",
    [
        lambda ubm, gathered: map_adapt(ubm, gathered, 4, variances=True, weights=True),
        lambda ubm, gathered: apply_mllr(ubm, mllr(ubm, gathered, 4)),
        lambda ubm, gathered: liamap(ubm, gathered, 4)(ubm),
    ],
    ids=["map", "mllr", "liamap"],
)
def test_gradcheck_through_enrolment_and_the_ratio(device, adapt):
    def ratio(enrolment, test, *parameters):
        ubm = Mixture(*parameters)
        return log_likelihood(test, adapt(ubm, statistics(enrolment, ubm))) - log_likelihood(test, ubm)

    inputs = [*torch.randn(2, 30, 3), *vars(random_mixture(6)).values()]
    inputs = [tensor.to(device, torch.float64).requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(ratio, inputs, fast_mode=True)
