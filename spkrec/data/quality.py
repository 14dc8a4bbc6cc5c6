"""Flaws of a recording that make a voice harder to recognise."""

import torch
from torch import Tensor

FRAME_SECONDS, MAX_FRAMES = 0.032, 1000
BELOW_HZ, ABOVE_HZ = (2400, 3200), (4300, 5500)  # on either side of where a telephone line ends
CLIFF_DB = 38.0  # from one to the other; speech that has its whole band falls by less
AT_PEAK, CLIPPED_SHARE = 0.999, 0.005  # of the peak, and of the samples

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
    """How far the mean spectrum falls across 4 kHz."""
    size = round(FRAME_SECONDS * sample_rate)
    frames = waveform.unfold(0, size, max(size, len(waveform) // MAX_FRAMES))
    power = torch.view_as_real(torch.fft.rfft(frames * torch.hann_window(size))).square().sum((0, 2))
    below, above = (
        power[round(low * FRAME_SECONDS) : round(high * FRAME_SECONDS)].mean()
        for low, high in (BELOW_HZ, ABOVE_HZ)
    )
    return float(10 * (below / above).log10())
