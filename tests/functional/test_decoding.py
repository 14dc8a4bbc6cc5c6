import itertools

import numpy as np
import pytest
import torch
from hmmlearn.base import BaseHMM
from hypothesis import given
from hypothesis import strategies as st

from spkrec import kernels
from spkrec.functional import forward_backward, forward_scores, left_to_right, viterbi
from spkrec.functional.decoding import equal_segments, path_arcs

both_forms = pytest.mark.parametrize("backend", ["auto", "torch"])


class GivenEmissions(BaseHMM):
    def _compute_log_likelihood(self, X):
        return X


def sparse_scores(*shape):
    return torch.randn(shape).masked_fill(torch.rand(shape) < 0.3, -torch.inf)


def enumerate_paths(emissions, tables, conditions, start, end):
    paths = torch.tensor(list(itertools.product(range(len(start)), repeat=len(emissions))))
    scores = emissions.double()[torch.arange(len(emissions)), paths].sum(1)
    scores += tables[conditions[1:], paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, scores + start[paths[:, 0]] + end[paths[:, -1]]


@both_forms
@given(
    seed=st.integers(0, 999),
    states=st.integers(1, 4),
    lengths=st.lists(st.integers(1, 5), min_size=1, max_size=10),
)
def test_tables_per_frame_equal_brute_force(backend, seed, states, lengths):
    torch.manual_seed(seed)
    count = len(lengths)
    emissions, tables = torch.randn(count, 5, states), sparse_scores(3, states, states)
    conditions, start, end = torch.randint(3, (count, 5)), sparse_scores(count, states), sparse_scores(states)
    for row, length in enumerate(lengths):
        emissions[row, length:], conditions[row, length:] = torch.nan, -1
    arguments = emissions, tables, torch.tensor(lengths), conditions, start, end
    with kernels.use(backend):
        (best, found), totals = viterbi(*arguments), forward_scores(*arguments)
        posteriors = forward_backward(*arguments)
    occupancy, arcs = torch.zeros_like(emissions), torch.zeros_like(tables)
    for row, n in enumerate(lengths):
        paths, scores = enumerate_paths(emissions[row, :n], tables, conditions[row, :n], start[row], end)
        assert best[row].item() == pytest.approx(scores.max().item(), abs=1e-4)
        assert totals[row].item() == pytest.approx(scores.logsumexp(0).item(), abs=1e-4)
        path = paths[scores.argmax()].tolist() if scores.max() > -torch.inf else []
        assert found[row].tolist() == path + [-1] * (5 - len(path))
        shares = scores.softmax(0).nan_to_num().float()[:, None]
        occupancy[row].index_put_((torch.arange(n), paths), shares, accumulate=True)
        arcs.index_put_((conditions[row, 1:n], paths[:, :-1], paths[:, 1:]), shares, accumulate=True)
    torch.testing.assert_close(posteriors.scores, totals)
    torch.testing.assert_close(posteriors.states, occupancy, atol=1e-4, rtol=0)
    torch.testing.assert_close(posteriors.arcs.float(), arcs, atol=1e-4, rtol=0)


@both_forms
@pytest.mark.parametrize(("states", "banded"), [(20, True), (70, True), (5, False), (33, False)])
def test_a_constant_table_equals_hmmlearn(device, backend, states, banded):
    table = torch.rand(states, states, dtype=torch.float64) * (left_to_right(states, 2)[0] if banded else 1)
    table /= table.sum(1, keepdim=True)
    start, lengths = torch.rand(states, dtype=torch.float64).softmax(0), [90, 1, 37]
    emissions = 5 * torch.randn(3, 90, states) - 50
    peer = GivenEmissions(states)
    peer.startprob_, peer.transmat_ = start.numpy(), table.numpy()
    arguments = emissions.to(device), table.log().to(device), torch.tensor(lengths)
    with kernels.use(backend):
        scores, paths = viterbi(*arguments, start=start.log().to(device))
        posteriors = forward_backward(*arguments, start=start.log().to(device))
    for row, length in enumerate(lengths):
        sequence = emissions[row, :length].double().numpy()
        (score, path), (total, occupancy) = peer.decode(sequence), peer.score_samples(sequence)
        assert paths[row, :length].tolist() == path.tolist()
        assert (scores[row].item(), posteriors.scores[row].item()) == pytest.approx((score, total))
        np.testing.assert_allclose(posteriors.states[row, :length].cpu(), occupancy, atol=1e-4)


@both_forms
def test_a_sequence_too_short_for_any_path_is_rejected(device, backend):
    arcs, start, end = (tensor.to(device) for tensor in left_to_right(20, max_jump=2))
    arguments = torch.randn(3, 11, 20).to(device), arcs.log(), torch.tensor([11, 10, 0]), None, start, end
    with kernels.use(backend):
        (scores, paths), posteriors = viterbi(*arguments), forward_backward(*arguments)
    assert arcs.sum() == 57 and scores[0].isfinite() and paths[0, -1] == 19
    assert scores[1:].isneginf().all() and posteriors.scores[1:].isneginf().all()
    assert (paths[1:] == -1).all() and not posteriors.states[1:].any()
    assert posteriors.arcs.sum().item() == pytest.approx(10, abs=1e-4)


@both_forms
@pytest.mark.parametrize("frame", [0, 3, 7])
def test_nan_spoils_its_own_sequence_only(device, backend, frame):
    emissions = torch.randn(20, 8, 4, device=device)
    table = left_to_right(4)[0].T.log().to(device)
    with kernels.use(backend):
        for decode in (lambda x: viterbi(x, table)[0], lambda x: forward_scores(x, table)):
            damaged = emissions.clone()
            damaged[0, frame, 0] = torch.nan
            scores = decode(damaged)
            assert scores[0].isnan() and torch.equal(scores[1:], decode(emissions)[1:])


def test_gradients_are_posteriors_despite_forbidden_arcs_and_padding(device):
    arcs, start, end = (tensor.to(device) for tensor in left_to_right(4))
    emissions, table = torch.randn(3, 9, 4, device=device), arcs.log().requires_grad_()
    emissions[1, 6:] = torch.nan
    arguments = emissions.requires_grad_(), table, torch.tensor([9, 6, 2]), None, start, end
    by_frame, by_arc = torch.autograd.grad(forward_scores(*arguments).sum(), (emissions, table))
    with torch.no_grad():
        posteriors = forward_backward(*arguments)
    torch.testing.assert_close(by_frame, posteriors.states)
    torch.testing.assert_close(by_arc, posteriors.arcs[0].float())
    scores, paths = viterbi(*arguments)
    (on_path,) = torch.autograd.grad(scores.sum(), emissions)
    assert torch.equal(on_path, (paths[..., None] == torch.arange(4, device=device)).float())


def test_equal_segments_and_their_arcs(device):
    paths = equal_segments(torch.tensor([4, 2], device=device), frames=4, states=2)
    assert paths.tolist() == [[0, 0, 1, 1], [0, 1, -1, -1]]
    assert path_arcs(paths, torch.zeros_like(paths), 1, 2).tolist() == [[[1, 2], [0, 1]]]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"transitions": torch.zeros(4, 4)}, "transitions"),
        ({"transitions": torch.zeros(2, 3, 3)}, "conditions"),
        ({"conditions": torch.ones(2, 5, dtype=torch.long)}, "conditions"),
        ({"conditions": torch.zeros(2, 5)}, "conditions"),
        ({"lengths": torch.tensor([5, 6])}, "lengths"),
    ],
)
def test_bad_arguments_are_named(changes, named):
    with pytest.raises(ValueError, match=named):
        viterbi(**{"emissions": torch.zeros(2, 5, 3), "transitions": torch.zeros(3, 3), **changes})


def test_left_to_right_builds_on_the_given_device():
    assert {tensor.device.type for tensor in left_to_right(4, device="meta")} == {"meta"}
