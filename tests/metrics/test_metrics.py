import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.optimize import brentq
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from spkrec import metrics
from spkrec.errors import InputError

tied_scores = st.lists(st.integers(-4, 4).map(float), min_size=1, max_size=30).map(np.array)


def assert_agrees_with_llreval(targets, nontargets):
    eer, cllr, min_cllr = tarnon_2_eer_cllr_mincllr(targets, nontargets)
    labels = np.r_[np.ones(len(targets), int), np.zeros(len(nontargets), int)]
    hull = ROCCH(PAV(np.r_[targets, nontargets], labels))
    assert metrics.eer(targets, nontargets) == pytest.approx(eer, abs=1e-6)
    assert metrics.cllr(targets, nontargets) == pytest.approx(cllr)
    assert metrics.min_cllr(targets, nontargets) == pytest.approx(min_cllr, abs=1e-6)
    for prior in (0.01, 0.5, 0.9):
        expected = hull.Bayes_error_rate(logit(prior)) / min(prior, 1 - prior)
        assert metrics.min_dcf(targets, nontargets, prior) == pytest.approx(expected)


@given(tied_scores, tied_scores)
def test_tied_scores_agree_with_llreval(targets, nontargets):
    assert_agrees_with_llreval(targets + 1, nontargets)


@given(tied_scores, tied_scores, st.sampled_from([0, 0.5, 1]))
def test_the_interpolated_eer_is_the_one_of_scikit_learn_and_scipy(targets, nontargets, shift):
    labels = np.r_[np.ones(len(targets)), np.zeros(len(nontargets))]
    false_accept, hit, _ = roc_curve(labels, np.r_[targets + shift, nontargets])
    # Tilted a little, so that the curve's upright steps are functions too.
    tilted = false_accept + 1e-9 * hit
    expected = brentq(lambda rate: 1 - rate - np.interp(rate, tilted, hit), -0.1, 1.1)
    found = metrics.eer_interpolated(targets + shift, nontargets)
    assert found == pytest.approx(expected, abs=1e-6)
    assert found >= metrics.eer(targets + shift, nontargets) - 1e-12


@pytest.mark.parametrize("decimals", [1, 12])
def test_many_scores_agree_with_llreval(decimals):
    rng = np.random.default_rng(0)
    assert_agrees_with_llreval(
        rng.normal(3, 2, 3000).round(decimals), rng.normal(0, 1, 50_000).round(decimals)
    )


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [
        ([30, 35, 40], [18, 25], 0.0),
        ([1, 1], [1, 1, 1], 0.5),
        ([0], [1], 0.5),
        ([5, 5, 5, -np.inf], [0, -np.inf], 0.2),
        ([5, 5, 5, np.nan], [0, np.nan], 0.2),
    ],
)
def test_defined_eer(targets, nontargets, expected):
    assert metrics.eer(targets, nontargets) == pytest.approx(expected)


def test_tensors_are_accepted(device):
    targets = torch.tensor([1.0, 3.0], device=device, requires_grad=True)
    assert metrics.eer(targets, torch.tensor([0.0, 2.0], dtype=torch.bfloat16)) == pytest.approx(0.25)


@pytest.mark.parametrize(
    "metric", [metrics.eer, metrics.cllr, metrics.actual_dcf, metrics.fit_linear_calibration]
)
def test_a_missing_class_is_refused(metric):
    with pytest.raises(InputError, match="no non-target"):
        metric([1.0], [])


def test_actual_dcf_uses_the_bayes_threshold():
    # The threshold is log(99) = 4.6: one miss in two, one false accept in four.
    assert metrics.actual_dcf([5, 4], [4.7, 0, 0, -np.inf]) == pytest.approx(0.5 + 99 / 4)
    with pytest.raises(InputError, match="p_target"):
        metrics.actual_dcf([1], [0], p_target=1)


def test_calibration_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    targets, nontargets = rng.normal(1002, 1, 500), rng.normal(1000, 1, 20_000)
    reference = LogisticRegression(C=1e12, class_weight="balanced", tol=1e-10)
    reference.fit(np.r_[targets, nontargets][:, None] - 1000, np.r_[np.ones(500), np.zeros(20_000)])
    scale, offset = metrics.fit_linear_calibration(np.r_[targets, -np.inf], nontargets)
    assert scale == pytest.approx(reference.coef_.item(), rel=2e-3)
    assert offset + 1000 * scale == pytest.approx(reference.intercept_.item(), rel=2e-3)


@given(tied_scores, tied_scores, st.sampled_from([-100, 0, 100]))
def test_calibration_is_finite_and_increasing(targets, nontargets, gap):
    scale, offset = metrics.fit_linear_calibration(targets + gap, nontargets)
    assert scale > 0 and np.isfinite([scale, offset]).all()
    assert metrics.cllr(scale * (targets + gap) + offset, scale * nontargets + offset) < 1 + 1e-5


def test_ties_and_invalid_scores_never_identify():
    scores = [[2, 1], [1, 1], [-np.inf, -np.inf], [np.nan, 0], [9, 0], [0, 1]]
    target = np.array([[1, 0]] * 4 + [[0, 0]] * 2)
    answers = metrics.Identification.of(scores, target)
    assert answers.best.tolist() == [0, 1, -1, 1, 0, 1]
    assert answers.accuracy() == 0.25
    passes = [[1, 0], [0, 1], [1, 1], [0, 0], [1, 0], [1, 0]]
    assert answers.open_set(passes) == (0.25, 0.5, 0.25, 0.5)
