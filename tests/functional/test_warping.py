import numpy as np
import pytest
import torch

from spkrec import kernels
from spkrec.functional import dtw
from spkrec.functional.padding import all_pairs


def textbook_dtw(x, y):
    costs = np.full((len(x) + 1, len(y) + 1), np.inf)
    costs[0, 0] = 0
    for (i, j), d in np.ndenumerate(torch.cdist(x.double(), y.double()).numpy()):
        costs[i + 1, j + 1] = min(costs[i, j + 1] + d, costs[i + 1, j] + d, costs[i, j] + 2 * d)
    return costs[-1, -1] / (len(x) + len(y))


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_dtw_equals_the_textbook_recursion(device, backend):
    frames, templates = torch.randn(9, 30, 5), torch.randn(5, 21, 5)
    lengths, sizes = torch.tensor([30, 1, 2, 17, 9, 30, 4, 25, 8]), torch.tensor([21, 1, 7, 20, 3])
    pairs = all_pairs(9, 5, "cpu")
    expected = [textbook_dtw(frames[b, : lengths[b]], templates[m, : sizes[m]]) for b, m in pairs]
    with kernels.use(backend):
        found = dtw(*(tensor.to(device) for tensor in (frames, lengths, templates, sizes, pairs)))
    np.testing.assert_allclose(found.cpu(), expected, rtol=1e-5)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_slower_take_costs_nothing_and_an_empty_or_damaged_one_never_matches(device, backend):
    template = torch.randn(1, 10, 3)
    frames = template.repeat_interleave(2, 1).repeat(3, 1, 1)
    frames[2, 5] = torch.nan
    arguments = frames, torch.tensor([20, 0, 20]), template, torch.tensor([10]), all_pairs(3, 1, "cpu")
    with kernels.use(backend):
        costs = dtw(*(tensor.to(device) for tensor in arguments))
    assert costs[0] < 1e-6 and not costs[1:].isfinite().any()


def test_dtw_gradcheck(device):
    frames, templates = (torch.randn(2, n, 3, device=device).double().requires_grad_() for n in (5, 4))
    lengths, sizes = torch.tensor([[5, 3], [2, 4]], device=device)
    pairs = all_pairs(2, 2, device)
    assert torch.autograd.gradcheck(
        lambda x, y: dtw(x, lengths, y, sizes, pairs), (frames, templates), fast_mode=True
    )
