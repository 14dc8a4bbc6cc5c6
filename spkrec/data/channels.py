"""What happens to audio between the speaker and the front end: a band limit and noise (Mechhoud 4.5.1)."""

import dataclasses
import functools
from typing import Annotated

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.component import Component, Positive

TRANSITION_HZ = 100  # the width of each band edge, from the pass band to 60 dB down
SEGMENTS_AT_ONCE = 64


class Channel(Component):
    """The rate that audio is read at, its band, and white noise. By default it changes nothing.

    >>> telephone = Channel(sample_rate=8000, low_hz=300, high_hz=3400, snr_db=20)
    >>> telephone(torch.randn(8000), 8000, seed=0).shape
    torch.Size([8000])
    """

    sample_rate: Annotated[int, msgspec.Meta(ge=4000, le=192000)] = 16000
    low_hz: Positive | None = None
    high_hz: Positive | None = None
    snr_db: Annotated[float, msgspec.Meta(ge=-100, le=200)] | None = None
    noisy_enrolment: bool = False  # else only tests get the noise

    def setup(self) -> None:
        if self.high_hz is not None and self.high_hz > self.sample_rate / 2:
            self.refuse("high_hz", f"it is above half the sample rate, {self.sample_rate / 2:g} Hz")
        if self.low_hz is not None and self.low_hz >= (top := self.high_hz or self.sample_rate / 2):
            self.refuse("low_hz", f"it must be below the top of the band, {top:g} Hz")

    def without_noise(self) -> "Channel":
        return dataclasses.replace(self, snr_db=None, noisy_enrolment=False)  # type: ignore[type-var]

    def forward(self, waveform: Tensor, sample_rate: int, seed: int) -> Tensor:
        """(N,) at `sample_rate` -> (N,), not delayed. The SNR is of mean powers, after the band limit."""
        if self.low_hz is not None or self.high_hz is not None:
            taps = _band_pass(self.low_hz or 0.0, self.high_hz or sample_rate / 2, sample_rate)
            waveform = _filter(waveform, taps.to(waveform))
        if self.snr_db is None:
            return waveform
        # Drawn on the CPU, so that a seed means the same noise on every device.
        generator = torch.Generator().manual_seed(seed % (1 << 63))
        noise = torch.randn(len(waveform), generator=generator, dtype=torch.float32).to(waveform)
        return waveform.addcmul(noise, waveform.norm() / noise.norm(), value=10 ** (-self.snr_db / 20))


@functools.lru_cache(maxsize=32)
def _band_pass(low_hz: float, high_hz: float, sample_rate: int) -> Tensor:
    """A Kaiser-windowed sinc (odd,), 6 dB down at the two edges."""
    half = round(1.82 * sample_rate / TRANSITION_HZ)
    low, high = (min(2 * edge / sample_rate, 1.0) for edge in (low_hz, high_hz))
    steps = torch.arange(-half, half + 1, dtype=torch.float64)
    window = torch.kaiser_window(len(steps), periodic=False, beta=5.65, dtype=torch.float64)
    return (high * (high * steps).sinc() - low * (low * steps).sinc()) * window


def _filter(waveform: Tensor, taps: Tensor) -> Tensor:
    """Centred convolution by overlap-save: small transforms are fast at any length and need little memory."""
    overlap = len(taps) - 1
    size = 4 << overlap.bit_length()
    step = size - overlap
    padded = F.pad(waveform, (overlap // 2, overlap // 2 + step - len(waveform) % step))
    segments, response = padded.unfold(0, size, step), torch.fft.rfft(taps, size)
    result = waveform.new_empty(len(segments), step)
    for first in range(0, len(segments), SEGMENTS_AT_ONCE):
        rows = slice(first, first + SEGMENTS_AT_ONCE)
        result[rows] = torch.fft.irfft(torch.fft.rfft(segments[rows]) * response, size)[:, overlap:]
    return result.flatten()[: len(waveform)]
