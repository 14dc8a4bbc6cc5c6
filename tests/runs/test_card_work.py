"""What a card is asked for: uploads, memory and precision, and the forms that only a card takes."""

import functools

import pytest
import torch
from pretended_cards import pretended_cards

from spkrec import models
from spkrec.batch import Batch, OnDevice
from spkrec.functional import forward_backward, left_to_right, likelihood
from spkrec.models.gmm import GMM

CARD = torch.device("cuda:1")


def batches(count, rows=4, frames=256):
    return [Batch.of(torch.randn(rows, frames, 16), torch.full((rows,), frames)) for _ in range(count)]


def test_features_that_fit_are_uploaded_once():
    with pretended_cards() as cards:
        data = OnDevice(batches(4), CARD)
        first, uploads = list(data), cards.uploads
        again = [*data[0::2], *data[1::2], data[-1]]  # as ranks read them
    assert cards.uploads == uploads > 0
    assert [id(batch) for batch in again] == [id(first[n]) for n in (0, 2, 1, 3, 3)]


def test_features_that_do_not_fit_leave_half_the_card_free():
    source = batches(20)  # 70 kB each
    with pretended_cards(free_bytes=1 << 20) as cards:
        data = OnDevice(source, CARD)
        sums = [[float(batch.streams["audio"].values.sum()) for batch in data] for _ in range(2)]
        assert 1 << 18 < cards.allocated <= 1 << 19
    assert sums == [[float(batch.streams["audio"].values.sum()) for batch in source]] * 2


def test_hmm_scoring_takes_memory_by_the_card_and_not_by_the_speakers():
    model, (tests,) = models.HMM(components=1, iterations=1), batches(1, rows=8, frames=32)
    model.enroll(batches(1, rows=250, frames=32))
    expected, peaks = model(tests).value, []
    for free_bytes in (1 << 24, 1 << 34):
        with pretended_cards(free_bytes=free_bytes) as cards:
            torch.testing.assert_close(
                model.to(CARD)(tests.to(CARD)).value.cpu(), expected, atol=1e-4, rtol=0
            )
            model.cpu()
        peaks.append(cards.peak)
    assert peaks[0] < (1 << 24) / 4 and peaks[1] > 1 << 24


@pytest.mark.parametrize("frames", [1, 2, 3, 8, 37])
def test_the_scan_over_time_equals_the_loop(frames):
    arcs, start, end = left_to_right(4, max_jump=2)
    tables, conditions = torch.randn(3, 4, 4).where(arcs, -torch.inf), torch.randint(3, (5, frames))
    emissions, lengths = torch.randn(5, frames, 4).double(), torch.linspace(frames, 0, 5).long()
    emissions[1, lengths[1] :] = torch.nan

    def posteriors_and_gradient(device):
        arguments = [
            tensor.to(device).detach() for tensor in (emissions, tables, lengths, conditions, start, end)
        ]
        plain = forward_backward(*arguments)
        scores = forward_backward(arguments[0].requires_grad_(), *arguments[1:]).scores
        return plain, torch.autograd.grad(scores[:2].sum(), arguments[0])[0][:2]

    with pretended_cards():
        scanned = posteriors_and_gradient(CARD)
    torch.testing.assert_close(scanned, posteriors_and_gradient("cpu"))


def test_tf32_is_off_inside_a_primitive_and_comes_back(monkeypatch, request):
    seen, monomials, products = [], likelihood._monomials, torch.backends.cuda.matmul
    request.addfinalizer(functools.partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    monkeypatch.setattr(
        likelihood, "_monomials", lambda *a: seen.append(products.fp32_precision) or monomials(*a)
    )
    with pretended_cards():
        GMM(torch.ones(1), torch.zeros(1, 2), torch.eye(2)[None]).to(CARD)(torch.ones(3, 2, device=CARD))
    assert seen == ["ieee"] and products.fp32_precision == "tf32"


def test_batches_and_topologies_keep_to_one_card():
    with pretended_cards():
        batch = Batch.of(torch.ones(2, 3, 1, device=CARD), torch.tensor([3, 2]), torch.tensor([0, 1]))
        made = [*batch.streams["audio"], batch.labels, batch.speakers, *left_to_right(3, device=CARD)]
        assert {tensor.device for tensor in made} == {CARD}
