"""Log-mel bands, computed as Kaldi computes them."""

from typing import Annotated, ClassVar, Literal

import msgspec
import torch
from torch import Tensor

from spkrec.component import NonNegative, Positive
from spkrec.features.base import ShortTime
from spkrec.functional.framing import make_window, speech_level
from spkrec.functional.padding import blocks
from spkrec.functional.spectrum import band_energies, triangular_filters

BAND_FLOOR = torch.finfo(torch.float32).eps  # Kaldi's


class Fbank(ShortTime):
    """The log energies of `filters` mel bands: the usual input of networks.

    With `level_db=None` and `normalize="none"` they equal Kaldi's, without dither, on the same samples.

    >>> frames, counts = Fbank(filters=40)(torch.randn(2, 16000), torch.tensor([16000, 8000]))
    >>> tuple(frames.shape), counts.tolist()
    ((2, 98, 40), [98, 48])
    """

    order: ClassVar[None] = None  # type: ignore[assignment, misc]  # no setting here: `filters` is the size
    filters: Annotated[int, msgspec.Meta(ge=2, le=256)] = 80
    low_hz: NonNegative = 20.0
    high_hz: Positive | None = None  # half the sample rate
    # Each recording's speech level is brought to this, so that its gain does not matter. None leaves it.
    level_db: Annotated[float, msgspec.Meta(ge=-100, le=100)] | None = -20.0
    frame_seconds: Annotated[float, msgspec.Meta(ge=0.002, le=0.5)] = 0.025
    window: Literal["povey", "hamming", "hann", "blackman", "rectangular"] = "povey"  # type: ignore[assignment]
    preemphasis: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.97
    silence_db: Positive | None = None
    normalize: Literal["none", "mean", "mean_variance"] = "mean"

    def setup(self) -> None:
        # Kaldi rounds sizes down. The small term keeps a whole number from falling just short.
        self.frame_size = int(self.frame_seconds * self.sample_rate + 1e-6)
        self.hop = int(self.hop_seconds * self.sample_rate + 1e-6)
        if self.window == "povey":
            taper = make_window("hann", self.frame_size) ** 0.85
        else:
            taper = make_window(self.window, self.frame_size)
        self.register_buffer("taper", taper, persistent=False)
        self.bank: Tensor
        self.register_buffer("bank", self._mel_bank(), persistent=False)

    def _mel_bank(self) -> Tensor:
        """(bins, filters): triangles that are straight on the mel scale, unlike those of MFCC."""
        nyquist = self.sample_rate / 2
        high = self.high_hz or nyquist
        if not self.low_hz < high <= nyquist:
            self.refuse("high_hz", f"it must lie above low_hz and within {nyquist:g} Hz")
        mels = (torch.linspace(0, nyquist, self.fft_bins, dtype=torch.float64) / 700).log1p()
        first, last = (torch.tensor([self.low_hz, high], dtype=torch.float64) / 700).log1p()
        bank = triangular_filters(mels, torch.linspace(first, last, self.filters + 2, dtype=torch.float64))
        if not bank.any(0).all():
            self.refuse("filters", "some would be narrower than an FFT bin; use fewer, or longer frames")
        return bank.float()

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        frames = waveforms.unfold(1, self.frame_size, self.hop)
        # In blocks of recordings and frames, to bound the memory that overlapping frames take.
        parts = [
            torch.cat([self._measure(frames[rows, span], counts[rows] - span.start) for span in spans], 1)
            for rows, spans in blocks(len(frames), frames.shape[1], self.frame_size, waveforms)
        ]
        bands, powers = torch.cat(parts).split([self.filters, 1], 2)
        powers = powers[..., 0]
        if self.level_db is not None:
            gains = 10 ** (self.level_db / 10) / (speech_level(powers, counts) + 1e-18)
            bands = bands * gains[..., None]
        return bands.clamp(min=BAND_FLOOR).log(), powers

    def _measure(self, frames: Tensor, counts: Tensor) -> Tensor:
        """Frames of samples (B, T, N) -> (B, T, filters + 1): band energies, then the mean square."""
        # Kaldi centres and pre-emphasises each frame by itself, so frames cannot share their samples.
        centred = frames - frames.mean(2, keepdim=True)
        powers = torch.linalg.vector_norm(centred, dim=2, keepdim=True).square() / self.frame_size
        emphasised = torch.cat([centred[..., :1], centred[..., :-1]], 2).mul_(-self.preemphasis).add_(centred)
        counts = counts.clamp(0, frames.shape[1])
        taper, bank = self.taper.to(frames.dtype), self.bank.to(frames.dtype)
        # Laid end to end, the frames are a waveform whose hop is one frame and that needs no pre-emphasis.
        bands = band_energies(emphasised.flatten(1), counts, taper, self.frame_size, 0.0, bank)
        return torch.cat([bands, powers], 2)
