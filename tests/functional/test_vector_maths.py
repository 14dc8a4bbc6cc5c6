"""I-vectors, LDA and PLDA against scikit-learn, SciPy and joint Gaussians written out in full."""

import numpy as np
import pytest
import scipy.optimize
import torch
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from spkrec.functional import ClassSums, TotalVariability, discriminants, plda_scores, shrink, train_plda


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def statistics(matrix, recordings):
    counts = 1 + 5 * torch.rand(recordings, len(matrix), dtype=torch.float64)
    offsets = torch.einsum("kdr,br->bkd", matrix, randn(recordings, matrix.shape[2]))
    return counts, counts[..., None] * offsets + counts[..., None].sqrt() * randn(*offsets.shape)


def test_ivectors_and_likelihoods_are_those_of_the_joint_gaussian():
    matrix = randn(4, 3, 5)
    counts, residuals = statistics(matrix, 6)
    flat, means, gain = matrix.flatten(0, 1).numpy(), [], 0
    for count, residual in zip(
        counts.repeat_interleave(3, 1).numpy(), residuals.flatten(1).numpy(), strict=True
    ):
        noise, observed = np.diag(1 / count), residual / count
        joint = flat @ flat.T + noise
        means.append(flat.T @ np.linalg.solve(joint, observed))
        gain += multivariate_normal.logpdf(observed, cov=joint) - multivariate_normal.logpdf(
            observed, cov=noise
        )
    space = TotalVariability(matrix)
    np.testing.assert_allclose(space.ivectors(counts, residuals), means, atol=1e-9)
    np.testing.assert_allclose(space.gather(counts, residuals).log_likelihood, gain)


def test_em_climbs_to_the_maximum_and_finds_the_true_space():
    true = randn(4, 3, 2)
    data, space, curve = statistics(true, 3000), TotalVariability(0.01 * randn(4, 3, 2)), []
    for _ in range(12):
        sums = space.gather(*data)
        space, curve = space.maximize(sums), [*curve, float(sums.log_likelihood / sums.frames)]
    assert (np.diff(curve) > -1e-9).all()
    found, true = space.matrix.flatten(0, 1), true.flatten(0, 1)
    assert (found @ found.T - true @ true.T).norm() < 0.1 * (true @ true.T).norm()
    matrix = space.matrix.requires_grad_()
    (TotalVariability(matrix).gather(*data).log_likelihood / 3000).backward()
    assert matrix.grad.abs().max() < 1e-3


def test_sums_add_and_ignore_empty_recordings_and_components():
    space = TotalVariability(randn(4, 3, 2))
    counts, residuals = statistics(space.matrix, 20)
    counts[:, 0], residuals[:, 0] = 0, 0
    parts = space.gather(counts[:7], residuals[:7]) + space.gather(counts[7:], residuals[7:])
    parts += space.gather(0 * counts, 0 * residuals)
    torch.testing.assert_close(vars(parts), vars(space.gather(counts, residuals)))
    assert not space.maximize(parts).matrix[0].any()


def test_ivectors_and_plda_scores_have_gradients():
    inputs = [tensor.requires_grad_() for tensor in (randn(2, 2, 3), *statistics(randn(2, 2, 3), 2))]
    assert torch.autograd.gradcheck(lambda matrix, *data: TotalVariability(matrix).ivectors(*data), inputs)
    labels = torch.arange(12) % 6

    def scores(vectors):
        sums = ClassSums.of(vectors, labels, 6)
        model = train_plda(sums, iterations=2, shrinkage=0.1)
        ratios, axes = discriminants(model.between, model.within)
        placed = (vectors - sums.mean) @ axes
        return plda_scores(placed[:2], placed[2:4], torch.tensor([1, 3]), ratios)

    assert torch.autograd.gradcheck(scores, (2 * randn(6, 2)[labels] + randn(12, 2)).requires_grad_())


def speakers(classes, size):
    """Correlated vectors away from the origin, 1 to 4 of each class."""
    labels = torch.repeat_interleave(torch.arange(classes) % 4 + 1)
    voices, noise = (randn(count, size) @ randn(size, size) for count in (classes, len(labels)))
    return 2 * voices[labels] + noise + 5, labels


def test_lda_is_scikit_learns():
    vectors, labels = speakers(40, 5)
    sums = ClassSums.of(vectors[:33], labels[:33], 45) + ClassSums.of(vectors[33:], labels[33:], 45)
    ratios, axes = discriminants(sums.between(), sums.within())
    peer = LinearDiscriminantAnalysis().fit(vectors.numpy(), labels.numpy())
    ours, theirs = ((vectors - sums.mean) @ axes).numpy(), peer.transform(vectors.numpy())
    np.testing.assert_allclose(np.abs(ours / ours.std(0)), np.abs(theirs / theirs.std(0)), atol=1e-6)
    np.testing.assert_allclose(ratios / ratios.sum(), peer.explained_variance_ratio_, atol=1e-8)


def test_shrinkage_mends_a_singular_covariance_and_fades_with_data():
    variances, turn = torch.tensor([1e4, 2, 1, 0, 0, 0, 0]).double(), torch.linalg.qr(randn(7, 7)).Q
    covariance = turn * variances @ turn.T
    halfway = shrink(covariance, torch.tensor(3), share=0.5)
    torch.testing.assert_close(halfway, turn * (variances + 2) / 2 @ turn.T)
    torch.testing.assert_close(shrink(covariance, torch.tensor(3)), turn * (0.1 * variances + 1.8) @ turn.T)
    torch.testing.assert_close(shrink(covariance, torch.tensor(10**8)), covariance, atol=1e-3, rtol=1e-4)


def log_likelihood(takes, between, within):
    """Of centred takes (n, E) of one speaker."""
    joint = np.kron(np.ones((len(takes), len(takes))), between) + np.kron(np.eye(len(takes)), within)
    return multivariate_normal.logpdf(np.ravel(takes), cov=joint)


def test_plda_training_reaches_the_maximum_that_scipy_finds():
    vectors, labels = speakers(24, 2)
    centred = (vectors - vectors.mean(0)).numpy()

    def covariances(values):
        factors = [np.array([[a, 0], [b, c]]) for a, b, c in values.reshape(2, 3)]
        return [factor @ factor.T for factor in factors]

    def cost(values):
        return -sum(log_likelihood(centred[labels == label], *covariances(values)) for label in range(24))

    best = scipy.optimize.minimize(cost, np.array([2.0, 0, 2, 1, 0, 1]), method="BFGS")
    model = train_plda(ClassSums.of(vectors, labels, 30), iterations=50, shrinkage=0.0)
    np.testing.assert_allclose([model.between, model.within], covariances(best.x), rtol=1e-3, atol=1e-3)


def test_plda_scores_several_takes_by_the_book():
    factor, noise = randn(4, 2), randn(4, 8)
    between, within = factor @ factor.T, noise @ noise.T  # the speakers' covariance has rank 2
    ratios, axes = discriminants(between, within)
    tests, entries = 2 * randn(3, 4), [2 * randn(count, 4) for count in (1, 2, 5)]

    def likelihood(*takes):
        return log_likelihood(np.vstack(takes), between.numpy(), within.numpy())

    expected = [[likelihood(e, test) - likelihood(e) - likelihood(test) for e in entries] for test in tests]
    means = torch.stack([entry.mean(0) for entry in entries])
    scores = plda_scores(tests @ axes, means @ axes, torch.tensor([1, 2, 5]), ratios)
    np.testing.assert_allclose(scores, expected, atol=1e-8)
