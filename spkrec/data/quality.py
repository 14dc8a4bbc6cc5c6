"""Flaws of a recording that make a voice harder to recognise."""

import torch
from torch import Tensor

FRAME_SECONDS, MAX_FRAMES = 0.032, 1000
BELOW_HZ, ABOVE_HZ = (2400, 3200), (4300, 5500)  # on either side of where a telephone line ends
CLIFF_DB = 38.0  # wide-band speech falls by less than this from the lower band to the upper
AT_PEAK = 0.999  # a sample that reaches this share of the peak counts as clipped
CLIPPED_SHARE = 0.005  # a recording with a larger share of such samples is clipped

NARROW = "narrow-band, with nothing above 4 kHz, as from a telephone line"
CLIPPED = "clipped, as when recorded too loud"


def flaw(waveform: Tensor, sample_rate: int) -> str | None:
    """What is wrong with a waveform (N,), as words that follow "it is".

    >>> flaw(torch.randn(16000).clamp(-1, 1), 16000)
    'clipped, as when recorded too loud'
    """
    if sample_rate > 2 * ABOVE_HZ[1] and fall_db(waveform, sample_rate) > CLIFF_DB:
        return NARROW
    low, high = waveform.aminmax()
    margin = (1 - AT_PEAK) * (high - low) / 2
    at_peak = (waveform >= high - margin) | (waveform <= low + margin)
    return CLIPPED if at_peak.count_nonzero() > CLIPPED_SHARE * len(waveform) else None


def fall_db(waveform: Tensor, sample_rate: int) -> float:
    """How far the mean spectrum of a waveform (N,) falls from BELOW_HZ to ABOVE_HZ."""
    size = round(FRAME_SECONDS * sample_rate)
    frames = waveform.unfold(0, size, max(size, len(waveform) // MAX_FRAMES))
    power = torch.view_as_real(torch.fft.rfft(frames * torch.hann_window(size))).square().sum((0, 2))
    below, above = (
        power[round(low * FRAME_SECONDS) : round(high * FRAME_SECONDS)].mean()
        for low, high in (BELOW_HZ, ABOVE_HZ)
    )
    return float(10 * (below / above).log10())
