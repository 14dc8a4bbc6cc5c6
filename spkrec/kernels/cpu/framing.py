"""Levels and thresholds over frame energies."""

import numpy as np
import torch
from torch import Tensor

from spkrec.kernels.cpu.blocks import Array
from spkrec.kernels.cpu.compiled import kernel
from spkrec.kernels.cpu.threads import array


@kernel
def _largest(values: Array) -> float:
    """As `values.max()`, which would make each process import SciPy, through Numba, to load the kernel."""
    largest = values[0]
    for value in values:
        largest = np.maximum(largest, value)
    return largest


@kernel
def _sustained_peaks(energies: Array, counts: Array, span: int) -> Array:
    peaks = np.zeros((len(energies), 1), np.float32)
    for row in range(len(energies)):
        values = energies[row, : counts[row]]
        lowest = values[: max(len(values) - span + 1, 0)].copy()
        for shift in range(1, span):
            later = values[shift:]
            for t in range(len(lowest)):
                lowest[t] = np.minimum(lowest[t], later[t])
        if len(lowest):
            peaks[row] = _largest(lowest)
        if len(values) and not peaks[row, 0] > 0:
            peaks[row] = _largest(values)
    return peaks


def sustained_peaks(energies: Tensor, counts: Tensor, span: int) -> Tensor:
    return torch.from_numpy(_sustained_peaks(array(energies), array(counts), span))


@kernel
def _near_peaks(energies: Array, counts: Array, span: int, share: float) -> Array:
    peaks, keep = _sustained_peaks(energies, counts, span), np.zeros(energies.shape, np.bool_)
    for row in range(len(energies)):
        least = peaks[row, 0] * np.float32(share)
        for t in range(min(counts[row], energies.shape[1])):
            keep[row, t] = energies[row, t] >= least
    return keep


def near_peaks(energies: Tensor, counts: Tensor, span: int, share: float) -> Tensor:
    return torch.from_numpy(_near_peaks(array(energies), array(counts), span, share))
