"""Each Numba kernel against its torch form, on sizes around the vector width."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spkrec import kernels
from spkrec.functional import Mixture, decoding, likelihood, quantization
from spkrec.functional.framing import frame_counts, near_peaks, sustained_peaks
from spkrec.functional.lsp import lpc_to_lsp, lsp_to_lpc
from spkrec.functional.padding import all_pairs, close_up
from spkrec.functional.prediction import autocorrelation_lpc
from spkrec.functional.spectrum import band_cepstra, band_energies
from spkrec.functional.splitting import plan_splits
from spkrec.functional.warping import warping_costs
from spkrec.kernels.cpu import threads

sizes = st.sampled_from([1, 2, 3, 5, 16, 17, 32, 33, 65])
length_lists = st.lists(st.sampled_from([0, 1, 15, 32, 33, 230]), min_size=1, max_size=4)


def padded(lengths, *shape):
    """Random rows with NaN in the padding."""
    torch.manual_seed(0)
    values = torch.randn(len(lengths), max(*lengths, 1), *shape)
    for row, length in zip(values, lengths, strict=True):
        row[length:] = torch.nan
    return values, torch.tensor(lengths)


def check(primitive, *arguments, tolerance=1e-4):
    with kernels.use("torch"):
        expected = primitive(*arguments)
    with kernels.use("auto"):
        found = primitive(*arguments)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance, equal_nan=True)


def polynomials(shape, dim, full=False):
    variances = 0.5 + torch.rand(*shape, dim)
    weights, means = torch.rand(shape).softmax(-1), torch.randn(*shape, dim)
    mixtures = Mixture(weights, means, variances.diag_embed() + 0.2 if full else variances)
    return mixtures.coefficients(torch.zeros(dim)), mixtures.terms()


@given(length_lists, st.sampled_from([8, 33, 64, 200]), st.sampled_from([3, 80, 250]))
def test_front_end_kernels(lengths, size, hop):
    waveforms, lengths = padded([size + 11 * length for length in lengths])
    framing = waveforms, frame_counts(lengths, size, hop), torch.rand(2 * size)[::2], hop, 0.9
    filters = torch.rand((1 << (size - 1).bit_length()) // 2 + 1, 5).sub(0.5).relu()
    check(band_energies, *framing, filters)
    check(autocorrelation_lpc, *framing, min(size // 2, 13), 1e-9, tolerance=1e-8)


@given(length_lists, sizes, sizes)
def test_cepstrum_kernel(lengths, bands, order):
    energies = padded(lengths, bands + 1)[0].mul(5).exp()
    energies[:, ::7] = 0
    check(band_cepstra, energies, torch.randn(bands, order) / bands, 1e-10)


@given(length_lists, sizes, st.sampled_from([0.0, 0.5, 1.0]))
def test_closing_up_kernel(lengths, dim, share):
    values, lengths = padded(lengths, dim)
    times = torch.rand(values.shape[:2], dtype=torch.float64)
    check(close_up, values, times, times < share, tolerance=0)


@given(length_lists, st.sampled_from([1, 7, 16]), st.sampled_from([0.0, 0.5, 1.0]))
def test_level_kernels(lengths, span, silent):
    values, lengths = padded(lengths)
    energies = values.mul(3).exp() * (torch.rand_like(values) >= silent)
    check(sustained_peaks, energies, lengths, span, tolerance=0)
    check(near_peaks, energies, lengths, span, 0.1, tolerance=0)
    energies[0, 0] = torch.nan
    check(sustained_peaks, energies, lengths, span, tolerance=0)


@given(sizes, st.integers(1, 40))
def test_roots(count, order):
    torch.manual_seed(0)
    gaps = (0.5 + torch.rand(count, order + 1, dtype=torch.float64)).cumsum(1)
    check(lpc_to_lsp, lsp_to_lpc(torch.pi * gaps[:, :-1] / gaps[:, -1:]), tolerance=1e-6)


@given(length_lists, sizes, sizes)
def test_codebook_kernels(lengths, dim, size):
    frames, lengths = padded(lengths, dim)
    codebooks = torch.randn(3, size, dim)
    check(quantization.cell_moments, frames, lengths, codebooks, torch.randint(3, lengths.shape))
    check(quantization.total_distances, frames, lengths, codebooks, all_pairs(len(frames), 3, "cpu"))
    moments = quantization.cell_moments(frames, lengths, codebooks, torch.randint(3, lengths.shape))
    active, distortion = torch.tensor([True, False, True]), 4 * dim * torch.rand(3, dtype=torch.float64)
    check(quantization.recentre, codebooks, moments, active, distortion, 0.1, tolerance=1e-12)


@given(sizes, st.sampled_from([0, 1, 4, 70]), st.sampled_from([0.0, 0.3, 0.9, 1.0]))
def test_splitting_kernel(size, added, unused):
    torch.manual_seed(0)
    priorities = torch.randint(5, (4, size)).float()  # with ties
    check(plan_splits, priorities, torch.rand(4, size) < unused, size + added, tolerance=0)


@given(length_lists, sizes, sizes, st.booleans())
def test_mixture_kernels(lengths, dim, size, full):
    frames, lengths = padded(lengths, dim)
    (coefficients, terms), centres = polynomials((3, 2, size), dim, full and dim < 20), torch.randn(3, dim)
    check(
        likelihood.log_likelihoods,
        frames,
        lengths,
        centres,
        coefficients,
        terms,
        all_pairs(len(frames), 3, "cpu"),
    )
    weights, (models, slots) = torch.rand(frames.shape[:2]), torch.randint(3, (2, len(frames)))
    arguments = frames, lengths, weights, centres, coefficients[:, 0], terms, models, slots, 3
    check(likelihood.moments, *arguments, tolerance=2e-3)


@given(length_lists, sizes, sizes)
def test_top_component_kernels(lengths, dim, size):
    frames, lengths = padded(lengths, dim)
    (coefficients, terms), centre = polynomials((3, size), dim), torch.randn(dim)
    check(likelihood.top_components, frames, lengths, centre, coefficients[0], terms, min(size, 2))
    selection, pairs = torch.randint(size, (*frames.shape[:2], 3)), all_pairs(len(frames), 3, "cpu")
    check(likelihood.selected_totals, frames, lengths, centre, coefficients, selection, pairs)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=19), sizes, st.sampled_from([0.05, 0.5, 1]))
def test_decoding_kernels(lengths, states, density):
    emissions, lengths = padded(lengths, states)
    tables = (torch.rand(3, states, states) * (torch.rand(3, states, states) < density)).log()
    arguments = emissions.round(), tables.round(), lengths, torch.randint(3, emissions.shape[:2])  # with ties
    check(decoding.viterbi, *arguments)
    check(decoding.forward_backward, *arguments)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=9), sizes)
def test_warping_kernel(lengths, dim):
    frames, lengths = padded(lengths, dim)
    templates, counts = padded([9, 1, 0, 25], dim)
    check(warping_costs, frames, lengths, templates + 1, counts, all_pairs(len(frames), 4, "cpu"))


@pytest.mark.parametrize("dim", [2, 6])
def test_a_damaged_recording_scores_nan_and_spares_the_next(dim):
    frames, lengths = padded([40, 3], dim)
    frames[0, 5:33] = torch.nan
    (coefficients, terms), centres, rows = polynomials((1, 4), dim), torch.zeros(1, dim), torch.arange(2)
    pairs, selection = all_pairs(2, 1, "cpu"), torch.randint(4, (2, 40, 2))
    check(quantization.total_distances, frames, lengths, torch.randn(1, 4, dim), pairs)
    check(likelihood.log_likelihoods, frames, lengths, centres, coefficients[:, None], terms, pairs)
    check(
        likelihood.moments,
        frames,
        lengths,
        torch.ones(2, 40),
        centres,
        coefficients,
        terms,
        0 * rows,
        rows,
        2,
    )
    check(likelihood.selected_totals, frames, lengths, centres[0], coefficients, selection, pairs)


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_keep_the_order_and_pass_errors_on(monkeypatch, openmp):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", lambda: None)
    shares = threads.spread(np.negative, np.arange(100), 10**12)
    assert len(shares) > 1 and np.array_equal(np.concatenate(shares), -np.arange(100))
    with pytest.raises(IndexError):
        threads.spread(np.take, np.arange(100), 10**12, 100)


class Codebooks(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return quantization.lbg(torch.arange(60_000.0).view(2, -1, 3), 4)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_can_run_kernels_after_their_parent():
    expected = Codebooks()[0]
    loader = torch.utils.data.DataLoader(
        Codebooks(), sampler=[0], num_workers=1, multiprocessing_context="fork", timeout=60
    )
    torch.testing.assert_close(next(iter(loader))[0], expected)
