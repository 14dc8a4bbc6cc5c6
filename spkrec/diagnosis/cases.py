"""Arguments on which each Triton kernel must equal its torch form, for `spkrec doctor` and the tests.

Each public function makes the arguments of the kernel of its name, with odd sizes, unequal lengths and NaN
padding. `width` is the number of frames, and `copies` repeats a small batch to make a large one.
"""

import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from spkrec.functional import decoding, likelihood, lsp, perceptron, prediction, quantization, spectrum
from spkrec.functional.framing import frame_counts, make_window
from spkrec.functional.mixture import Mixture
from spkrec.functional.padding import length_mask

Arguments = tuple[Any, ...]


def _spoil_padding(values: Tensor, lengths: Tensor) -> Tensor:
    values[~length_mask(lengths, values.shape[1])] = torch.nan
    return values


def _mixtures(shape: tuple[int, ...], dim: int, full: bool = False) -> tuple[Tensor, Tensor]:
    """Coefficients (*shape, F) of random Gaussians, one of them with no weight, and their terms."""
    terms = Mixture(
        torch.ones(1), torch.zeros(1, dim), torch.eye(dim)[None] if full else torch.ones(1, dim)
    ).terms()
    coefficients = torch.randn(*shape, len(terms)) / dim**0.5
    coefficients[..., (terms[:, 0] == terms[:, 1])] -= 0.5
    if shape[-1] > 1:
        coefficients[..., 0, -1] = -torch.inf
    return coefficients, terms


def _recordings(width: int, dim: int, copies: int) -> tuple[Tensor, Tensor]:
    """Frames (3 × copies, width, dim) and lengths: whole, empty and half.

    The values lie around 100, so that a kernel that does not centre them loses precision.
    """
    lengths = torch.tensor([width, 0, (width + 1) // 2]).repeat(copies)
    return _spoil_padding(torch.randn(3 * copies, width, dim) + 100, lengths), lengths


def _pairs(copies: int) -> Tensor:
    """(recording, model) pairs, out of order, for two models."""
    first = torch.tensor([[2, 0], [0, 1], [1, 1], [0, 0]])
    return torch.cat([first + torch.tensor([3 * copy, 0]) for copy in range(copies)])


def log_likelihoods(
    width: int, dim: int, states: int, components: int, full: bool = False, copies: int = 1
) -> Arguments:
    centres, mixtures = torch.randn(2, dim) + 100, _mixtures((2, states, components), dim, full)
    return *_recordings(width, dim, copies), centres, *mixtures, _pairs(copies)


def moments(width: int, dim: int, components: int, full: bool = False, copies: int = 1) -> Arguments:
    frames, lengths = _recordings(width, dim, copies)
    weights, centres = _spoil_padding(torch.rand(len(frames), width), lengths), torch.randn(2, dim) + 100
    models, slots = torch.tensor([[1, 0, 0], [2, 0, 2]]).repeat(1, copies)
    return frames, lengths, weights, centres, *_mixtures((2, components), dim, full), models, slots, 3


def selected_totals(width: int, dim: int, components: int, count: int, copies: int = 1) -> Arguments:
    selection = torch.rand(3, width, components).topk(count).indices.repeat(copies, 1, 1)
    centre, (coefficients, _) = torch.randn(dim) + 100, _mixtures((2, components), dim)
    return *_recordings(width, dim, copies), centre, coefficients, selection, _pairs(copies)


def cell_moments(width: int, dim: int, size: int, copies: int = 1) -> Arguments:
    """Frames lie near codewords: on the border of two cells, rounding would decide."""
    noise, lengths = _recordings(width, dim, copies)
    codebooks, owners = torch.randn(2, size, dim) + 100, torch.tensor([1, 0, 0]).repeat(copies)
    near = codebooks[owners[:, None], torch.randint(size, noise.shape[:2])]
    return near + 0.1 * (noise - 100), lengths, codebooks, owners


def best_paths(batch: int, width: int, states: int, max_jump: int | None = None) -> Arguments:
    """Whole numbers make ties. Some sequences are empty or too short for any path, and one has a NaN."""
    lengths = torch.linspace(width, 0, batch).long()
    emissions = _spoil_padding(torch.randint(-3, 1, (batch, width, states)).float(), lengths)
    emissions[1:2, width // 2, 0] = torch.nan
    transitions = torch.randint(-3, 1, (3, states, states)).double()
    start, end = torch.randn(2, batch, states).double()
    if max_jump:
        arcs, *edges = decoding.left_to_right(states, max_jump)
        transitions = transitions.where(arcs, -torch.inf)
        start, end = (edge.double().expand(batch, -1) for edge in edges)
    return emissions, lengths, transitions, torch.randint(3, (batch, width)), start, end


def forward_lattice(batch: int, width: int, states: int, max_jump: int | None = None) -> Arguments:
    return best_paths(batch, width, states, max_jump)[:-1]  # it takes no end scores


def chebyshev_roots(count: int, degree: int) -> Arguments:
    """Series fitted to polynomials with known roots, two of which lie close together."""
    angles = (torch.arange(degree) + 0.1 + 0.8 * torch.rand(count, degree)).double() * torch.pi / degree
    angles[:, 1:2] = angles[:, :1] + 0.01
    nodes = torch.linspace(0, torch.pi, degree + 1).double()
    values = (nodes.cos()[:, None, None] - angles.cos()).prod(2)
    return torch.linalg.solve(nodes.outer(torch.arange(degree + 1.0).double()).cos(), values).T, lsp.MAX_STEPS


def _signals(size: int, hop: int, frames: int, copies: int) -> Arguments:
    """Framing arguments with four signals a copy: noise, a tone, silence, and one shorter than a frame."""
    samples = size + hop * frames - 1
    waveforms, lengths = torch.randn(4, samples), torch.tensor([samples, samples - hop, size, size - 1])
    waveforms[1], waveforms[2] = torch.arange(samples).sin() + 0.01 * waveforms[1], 0
    counts = frame_counts(lengths, size, hop)
    return waveforms.repeat(copies, 1), counts.repeat(copies), make_window("hamming", size), hop, 0.97


def autocorrelation_lpc(size: int, hop: int, frames: int, order: int, copies: int = 1) -> Arguments:
    return *_signals(size, hop, frames, copies), order, 1e-9


def band_energies(size: int, hop: int, frames: int, bins: int, bands: int, copies: int = 1) -> Arguments:
    return *_signals(size, hop, frames, copies), torch.rand(bins, bands)


def train_epoch(
    count: int, widths: list[int], examples: int, batch_size: int, squared_error: bool
) -> Arguments:
    """Networks in the midst of training, so that Adam's moments count."""
    size = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths))
    parameters, first, second = torch.randn(3, count, size)
    state = torch.stack([0.3 * parameters, 0.01 * first, 1e-4 * (1 + second.square())])
    table, classes = torch.randn(500, widths[0]), torch.randint(count * widths[-1], (500,))
    rows = torch.randint(500, (count, examples))
    steps_taken, learning_rate = 3, 0.01
    return state, steps_taken, widths, table, classes, rows, batch_size, learning_rate, squared_error


@dataclass(frozen=True)
class Kernel:
    """A Triton kernel, and the cases that it is checked on."""

    primitive: Callable[..., Any]  # the function of `spkrec.functional` that dispatches to the kernel
    make: Callable[..., Arguments]  # from a case's sizes to the primitive's arguments
    tolerance: float
    awkward: list[Arguments]  # the sizes of small cases
    typical: Arguments  # the sizes of about a shard's work, which is timed

    @property
    def name(self) -> str:
        return self.primitive.__name__

    @property
    def kernel_module(self) -> ModuleType:
        return importlib.import_module(self.primitive.__module__.replace("functional", "kernels.cuda"))

    def arguments(self, sizes: Arguments) -> Arguments:
        torch.manual_seed(0)
        return self.make(*sizes)


FLOAT32, FLOAT64 = 1e-4, 1e-8  # tolerances, by the precision that a kernel computes in
_KERNELS = [
    Kernel(
        likelihood.log_likelihoods,
        log_likelihoods,
        FLOAT32,
        [(67, 13, 2, 5), (1, 1, 1, 1), (9, 17, 1, 70, True)],
        (300, 39, 1, 256, False, 70),
    ),
    Kernel(
        likelihood.moments,
        moments,
        FLOAT32,
        [(2100, 3, 5), (70, 60, 67), (9, 17, 70, True), (1, 1, 1)],
        (300, 39, 256, False, 70),
    ),
    Kernel(
        likelihood.selected_totals,
        selected_totals,
        FLOAT32,
        [(2100, 5, 9, 3), (70, 60, 67, 5), (1, 1, 1, 1)],
        (300, 39, 256, 5, 200),
    ),
    Kernel(
        quantization.cell_moments,
        cell_moments,
        FLOAT32,
        [(300, 13, 5), (70, 60, 33), (1, 1, 1)],
        (300, 12, 32, 70),
    ),
    Kernel(
        decoding.best_paths,
        best_paths,
        FLOAT64,
        [(11, 17, 20, 2), (7, 9, 5), (3, 6, 259, 60), (1, 1, 1)],
        (400, 200, 32, 2),
    ),
    Kernel(
        decoding.forward_lattice,
        forward_lattice,
        FLOAT64,
        [(11, 17, 20, 2), (7, 9, 5), (1, 1, 1)],
        (400, 200, 4),
    ),
    Kernel(lsp.chebyshev_roots, chebyshev_roots, FLOAT64, [(131, 6), (3, 13), (1, 1)], (60_000, 6)),
    Kernel(
        prediction.autocorrelation_lpc,
        autocorrelation_lpc,
        FLOAT64,
        [(400, 160, 7, 12), (101, 33, 3, 40), (16, 1, 1, 1)],
        (320, 160, 300, 12, 50),
    ),
    Kernel(
        spectrum.band_energies,
        band_energies,
        FLOAT32,
        [(200, 80, 3, 129, 23), (51, 17, 67, 33, 131)],
        (320, 160, 300, 257, 25, 50),
    ),
    Kernel(
        perceptron.train_epoch,
        train_epoch,
        FLOAT32,
        [
            (2, [12, 16, 1], 100, 41, True),
            (1, [127, 63, 63, 64], 40, 256, False),
            (1, [1, 1, 1], 1, 1, False),
        ],
        (20, [12, 16, 1], 2000, 256, True),
    ),
]
KERNELS = {kernel.name: kernel for kernel in _KERNELS}
