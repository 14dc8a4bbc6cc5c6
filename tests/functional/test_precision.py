"""Likelihoods keep their bits when the surrounding program asks torch for quick, rough products."""

import threading

import pytest
import torch

from spkrec import kernels
from spkrec.functional import Mixture, likelihood, mean_log_likelihoods

BACKENDS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
CPU = torch.device("cpu")


def precisions():
    return [backend.fp32_precision for backend in BACKENDS]


@pytest.fixture(params=["high", "medium", "by backend"])
def rough(request):
    before = precisions()
    if request.param == "by backend":
        BACKENDS[0].fp32_precision, BACKENDS[1].fp32_precision = "tf32", "bf16"
    else:
        torch.set_float32_matmul_precision(request.param)
    yield request.param
    torch.set_float32_matmul_precision("highest")
    for backend, precision in zip(BACKENDS, before, strict=True):
        backend.fp32_precision = precision


def test_full_covariance_likelihoods_are_exact_and_the_setting_comes_back(rough, device, settings_seen):
    chosen, factors = precisions(), torch.randn(1, 8, 20, 20)
    mixture = Mixture(torch.full((1, 8), 1 / 8), torch.randn(1, 8, 20), factors @ factors.mT + torch.eye(20))
    frames, lengths = torch.randn(1, 200, 20, device=device), torch.tensor([200], device=device)
    pairs = torch.zeros(1, 2, dtype=torch.long, device=device)
    with kernels.use("torch"):
        found = mean_log_likelihoods(frames, lengths, mixture.to(device), pairs)
        expected = mean_log_likelihoods(frames.double(), lengths, mixture.to(device), pairs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert settings_seen == [(["ieee", "ieee"], False)] * 2  # most CPUs would not round anyway
    assert precisions() == chosen
    if rough != "by backend":
        assert torch.get_float32_matmul_precision() == rough


@pytest.fixture
def settings_seen(monkeypatch):
    seen, monomials = [], likelihood._monomials

    def watched(*arguments):
        seen.append((precisions(), torch.backends.cuda.matmul.allow_tf32))
        return monomials(*arguments)

    monkeypatch.setattr(likelihood, "_monomials", watched)
    return seen


def test_a_thread_that_leaves_does_not_end_the_precision_of_another(rough):
    chosen, entered, left, seen = precisions(), threading.Event(), threading.Event(), []

    def other():
        with kernels.full_precision(CPU):
            entered.set()
            left.wait()
            seen.append(precisions())

    thread = threading.Thread(target=other)
    with kernels.full_precision(CPU):
        thread.start()
        entered.wait()
    left.set()
    thread.join()
    assert (seen, precisions()) == ([["ieee", "ieee"]], chosen)
