"""Filters and rooms for one waveform (N,). None of them delays it or changes its length."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

TRANSITION_HZ = 100  # the width of each band edge, from the pass band to 60 dB down
SAMPLES_AT_ONCE = 1 << 19  # in one call of the FFT, which bounds the memory


def band_limit(waveform: Tensor, low_hz: float, high_hz: float, sample_rate: int) -> Tensor:
    """Keep only the frequencies from `low_hz` to `high_hz`."""
    taps = _band_pass(low_hz, high_hz, sample_rate)
    return convolve(waveform, taps.to(waveform), len(taps) // 2)


def reverberate(waveform: Tensor, response: Tensor) -> Tensor:
    """Convolve with an impulse response (L,), whose peak counts as the direct sound. The power is kept."""
    peak = int(response.abs().argmax())
    wet = convolve(waveform, response[: peak + len(waveform)].to(waveform), peak)
    return wet * (waveform.norm() / wet.norm().clamp(min=1e-30))


def convolve(waveform: Tensor, taps: Tensor, advance: int) -> Tensor:
    """N samples of the convolution with taps (L,), from sample `advance` on. It uses overlap-save."""
    overlap = len(taps) - 1
    # The FFT's size is a power of two: at least four times the filter, unless less holds the whole result.
    size = min(4 << max(overlap, 255).bit_length(), 1 << (len(waveform) + overlap).bit_length())
    step = size - overlap
    padded = F.pad(waveform, (overlap - advance, advance + step - len(waveform) % step))
    segments, response = padded.unfold(0, size, step), torch.fft.rfft(taps, size)
    result, group = waveform.new_empty(len(segments), step), max(SAMPLES_AT_ONCE // size, 1)
    for first in range(0, len(segments), group):
        rows = slice(first, first + group)
        result[rows] = torch.fft.irfft(torch.fft.rfft(segments[rows]) * response, size)[:, overlap:]
    return result.flatten()[: len(waveform)]


@functools.lru_cache(maxsize=32)
def _band_pass(low_hz: float, high_hz: float, sample_rate: int) -> Tensor:
    """A Kaiser-windowed sinc (odd,), 6 dB down at the two edges."""
    # The length and β are Kaiser's formulas for 60 dB of attenuation.
    half = round(1.82 * sample_rate / TRANSITION_HZ)
    low, high = (min(2 * edge / sample_rate, 1.0) for edge in (low_hz, high_hz))
    steps = torch.arange(-half, half + 1, dtype=torch.float64)
    window = torch.kaiser_window(len(steps), periodic=False, beta=5.65, dtype=torch.float64)
    return (high * (high * steps).sinc() - low * (low * steps).sinc()) * window
