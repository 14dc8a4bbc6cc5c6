"""Each Triton kernel against its torch form in float64, and compiled for an H100.

Triton chooses its interpreter on import, so without a GPU the comparisons run in a child process.
"""

import importlib
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from spkrec import kernels
from spkrec.functional import decoding, likelihood, lsp, prediction, spectrum
from spkrec.functional.framing import frame_counts, make_window

triton = pytest.importorskip("triton")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
SHARED_MEMORY = 227 * 1024  # the most that one program may use on sm_90


def spoil_padding(values, lengths):
    values[torch.arange(values.shape[1]) >= lengths[:, None]] = torch.nan
    return values


def mixtures(shape, dim, full=False):
    """Coefficients (*shape, F) of random Gaussians, one of them with no weight, and their terms."""
    axes = torch.arange(dim)
    quadratic = torch.triu_indices(dim, dim) if full else axes.expand(2, dim)
    terms = torch.cat([torch.stack([axes, axes * 0 + dim]), quadratic, torch.full((2, 1), dim)], 1).T
    coefficients = torch.randn(*shape, len(terms)) / dim**0.5
    coefficients[..., (terms[:, 0] == terms[:, 1])] -= 0.5
    if shape[-1] > 1:
        coefficients[..., 0, -1] = -torch.inf
    return coefficients, terms


def recordings(width, dim):
    lengths = torch.tensor([width, 0, (width + 1) // 2])
    return spoil_padding(torch.randn(3, width, dim) + 100, lengths), lengths


def log_likelihoods(width, dim, states, components, full=False):
    pairs = torch.tensor([[2, 0], [0, 1], [1, 1], [0, 0]])
    centres = torch.randn(2, dim) + 100
    return *recordings(width, dim), centres, *mixtures((2, states, components), dim, full), pairs


def moments(width, dim, components, full=False):
    frames, lengths = recordings(width, dim)
    weights, centres = spoil_padding(torch.rand(3, width), lengths), torch.randn(2, dim) + 100
    models, slots = torch.tensor([1, 0, 0]), torch.tensor([2, 0, 2])
    return frames, lengths, weights, centres, *mixtures((2, components), dim, full), models, slots, 3


def selected_totals(width, dim, components, count):
    selection = torch.rand(3, width, components).topk(count).indices
    pairs = torch.tensor([[2, 0], [0, 1], [1, 1]])
    return (
        *recordings(width, dim),
        torch.randn(dim) + 100,
        mixtures((2, components), dim)[0],
        selection,
        pairs,
    )


def best_paths(batch, width, states, max_jump=None):
    """Whole numbers make ties. Some sequences are empty or too short for any path, and one has a NaN."""
    lengths = torch.linspace(width, 0, batch).long()
    emissions = spoil_padding(torch.randint(-3, 1, (batch, width, states)).float(), lengths)
    emissions[1:2, width // 2, 0] = torch.nan
    transitions = torch.randint(-3, 1, (3, states, states)).double()
    start, end = torch.randn(2, batch, states).double()
    if max_jump:
        arcs, *edges = decoding.left_to_right(states, max_jump)
        transitions = transitions.where(arcs, -torch.inf)
        start, end = (edge.double().expand(batch, -1) for edge in edges)
    return emissions, lengths, transitions, torch.randint(3, (batch, width)), start, end


def chebyshev_roots(count, degree):
    """Series fitted to polynomials with known roots, two of which lie close together."""
    angles = (torch.arange(degree) + 0.1 + 0.8 * torch.rand(count, degree)).double() * torch.pi / degree
    angles[:, 1:2] = angles[:, :1] + 0.01
    nodes = torch.linspace(0, torch.pi, degree + 1).double()
    values = (nodes.cos()[:, None, None] - angles.cos()).prod(2)
    return torch.linalg.solve(nodes.outer(torch.arange(degree + 1.0).double()).cos(), values).T, lsp.MAX_STEPS


def signals(size, hop, frames):
    """Noise, a tone, silence, and a recording shorter than a frame."""
    samples = size + hop * frames - 1
    waveforms, lengths = torch.randn(4, samples), torch.tensor([samples, samples - hop, size, size - 1])
    waveforms[1], waveforms[2] = torch.arange(samples).sin() + 0.01 * waveforms[1], 0
    return waveforms, frame_counts(lengths, size, hop), make_window("hamming", size), hop, 0.97


def autocorrelation_lpc(size, hop, frames, order):
    return *signals(size, hop, frames), order, 1e-9


def band_energies(size, hop, frames, bins, bands):
    return *signals(size, hop, frames), torch.rand(bins, bands)


# The module, the maker of the arguments (named after the primitive), and its sizes.
CASES = [
    (likelihood, log_likelihoods, (67, 13, 2, 5)),
    (likelihood, log_likelihoods, (1, 1, 1, 1)),
    (likelihood, log_likelihoods, (9, 17, 1, 70, True)),
    (likelihood, moments, (2100, 3, 5)),
    (likelihood, moments, (70, 60, 67)),
    (likelihood, moments, (9, 17, 70, True)),
    (likelihood, moments, (1, 1, 1)),
    (likelihood, selected_totals, (2100, 5, 9, 3)),
    (likelihood, selected_totals, (70, 60, 67, 5)),
    (likelihood, selected_totals, (1, 1, 1, 1)),
    (decoding, best_paths, (11, 17, 20, 2)),
    (decoding, best_paths, (7, 9, 5)),
    (decoding, best_paths, (3, 6, 259, 60)),
    (decoding, best_paths, (1, 1, 1)),
    (lsp, chebyshev_roots, (131, 6)),
    (lsp, chebyshev_roots, (3, 13)),
    (lsp, chebyshev_roots, (1, 1)),
    (prediction, autocorrelation_lpc, (400, 160, 7, 12)),
    (prediction, autocorrelation_lpc, (101, 33, 3, 40)),
    (prediction, autocorrelation_lpc, (16, 1, 1, 1)),
    (spectrum, band_energies, (200, 80, 3, 129, 23)),
    (spectrum, band_energies, (51, 17, 67, 33, 131)),
]
each_case = pytest.mark.parametrize(
    ("module", "make", "sizes"), CASES, ids=[f"{make.__name__}{sizes}" for _, make, sizes in CASES]
)


def converted(arguments, change):
    return [change(value) if isinstance(value, torch.Tensor) else value for value in arguments]


def kernel_module(module):
    return importlib.import_module(module.__name__.replace("functional", "kernels.cuda"))


@pytest.mark.skipif(not INTERPRETED and DEVICE == "cpu", reason="runs in the child process")
@each_case
def test_kernel_matches_the_torch_form(module, make, sizes, monkeypatch):
    primitive, arguments = getattr(module, make.__name__), make(*sizes)
    with kernels.use("torch"):
        expected = primitive(*converted(arguments, lambda x: x.double() if x.is_floating_point() else x))
    launches, launch = [], kernel_module(module).launch
    monkeypatch.setattr(kernel_module(module), "launch", lambda *a, **k: launches.append(launch(*a, **k)))
    with kernels.use("triton"):
        actual = primitive(*converted(arguments, lambda x: x.to(DEVICE)))
    assert launches
    tolerance = 1e-4 if module in (likelihood, spectrum) else 1e-8  # the others work in float64
    torch.testing.assert_close(
        actual,
        expected,
        rtol=tolerance,
        atol=tolerance,
        equal_nan=True,
        check_dtype=False,
        check_device=False,
    )


@pytest.mark.skipif(INTERPRETED, reason="this is the child process")
def test_kernels_under_the_interpreter():
    if triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.skip("the interpreter of Triton 3.6 cannot run loops under NumPy 2.4")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "matches"]
    child = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert child.returncode == 0 and f"{len(CASES)} passed" in child.stdout, child.stdout + child.stderr


@pytest.mark.skipif(INTERPRETED or DEVICE == "cuda", reason="needs the compiler; a card compiles for itself")
@each_case
def test_kernel_compiles_for_sm_90(module, make, sizes, monkeypatch):
    """A stand-in for the driver lets Triton specialise on the real arguments, as a launch would."""
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda device: 0, get_current_target=lambda: target
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    compiled = []

    def compile_only(kernel, programs, *arguments, **constants):
        compiled.append(kernel.warmup(*arguments, grid=(programs,), **constants))

    monkeypatch.setattr(kernel_module(module), "launch", compile_only)
    getattr(kernel_module(module), make.__name__)(*make(*sizes))
    assert compiled
    assert all(binary.asm["cubin"] and binary.metadata.shared <= SHARED_MEMORY for binary in compiled)
