"""Pitch and voicing (Mechhoud 1.4.2), from the autocorrelation of the low band."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.framing import make_window
from spkrec.functional.padding import zero_padding
from spkrec.functional.spectrum import band_energies

WINDOW_SECONDS = 0.05  # three periods of the lowest voice
LOWEST_HZ, HIGHEST_HZ, CANDIDATES = 60.0, 500.0, 160
TOP_HARMONIC_HZ = 1500.0
OCTAVE_COST = 0.06  # every multiple of the period correlates too, so shorter periods are favoured


def pitch_and_voicing(
    waveforms: Tensor, lengths: Tensor, counts: Tensor, sample_rate: int, frame_size: int, hop: int
) -> Tensor:
    """Waveforms (B, N) -> (B, T, 2): log2(pitch / 100 Hz) and its strength, about 0 to 1, in each frame.

    `lengths` (B,) count samples, and `counts` (B,) frames of `frame_size`. A longer window is centred on each
    frame. The pitch is the best of a grid of candidates, so only the strength has a gradient.
    """
    size = round(WINDOW_SECONDS * sample_rate)
    points = 1 << (size - 1).bit_length()
    bins = torch.arange(
        math.ceil(LOWEST_HZ * points / sample_rate), int(TOP_HARMONIC_HZ * points / sample_rate)
    )
    window, selector = make_window("hann", size), F.one_hot(bins, points // 2 + 1).T
    before = (size - frame_size) // 2
    padded = F.pad(zero_padding(waveforms, lengths), (before, size - frame_size - before))
    power = band_energies(padded, counts, window.to(padded), hop, 0.0, selector.to(padded))
    # Amplitudes in place of powers stop one strong harmonic from deciding alone.
    amplitudes = (power / (power.sum(2, keepdim=True) + 1e-18) + 1e-12).sqrt()
    octaves = torch.linspace(math.log2(LOWEST_HZ / 100), math.log2(HIGHEST_HZ / 100), CANDIDATES)
    periods = sample_rate / (100 * octaves.exp2())
    fading = (torch.pi * periods / size).cos().square()  # what the window leaves of a perfect correlation
    cosines = (2 * torch.pi * bins[:, None] * periods / points).cos() / fading.sqrt()
    strengths = amplitudes @ cosines.to(padded) / amplitudes.sum(2, keepdim=True)
    octaves = octaves.to(padded)
    best = (strengths + OCTAVE_COST * octaves).argmax(2, keepdim=True)
    return torch.cat([octaves[best], strengths.gather(2, best)], 2)
