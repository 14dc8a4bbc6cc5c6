"""Filter-bank cepstra (Mechhoud 2.1.2.4, 2.1.2.5 and the conclusion)."""

from typing import Annotated

import msgspec
import torch
from torch import Tensor
from torchaudio.functional import create_dct

from spkrec.component import NonNegative, Positive
from spkrec.features.base import ShortTime
from spkrec.functional.spectrum import band_cepstra, band_energies, gammachirp_filters, triangular_filters

BAND_FLOOR = 1e-10  # of the frame's energy


class Cepstra(ShortTime):
    """c_1 to c_order of the log energies of filters spaced evenly on a frequency scale (eq. 2.18)."""

    filters: Annotated[int, msgspec.Meta(ge=2, le=256)] | None = None  # 26, or order + 2 if that is more
    low_hz: NonNegative = 0.0
    high_hz: Positive | None = None  # half the sample rate

    def warp(self, hertz: Tensor) -> Tensor:
        """Map Hz to the scale on which the filters are evenly spaced, up to a constant factor."""
        raise NotImplementedError

    def unwarp(self, scaled: Tensor) -> Tensor:
        """The inverse of `warp`."""
        raise NotImplementedError

    def filter_bank(self, frequencies: Tensor, edges: Tensor) -> Tensor:
        """Frequencies (bins,) and the filters' edges (filters + 2,) in Hz -> weights (bins, filters)."""
        return triangular_filters(frequencies, edges)

    def setup(self) -> None:
        super().setup()
        count, high = self.filters or max(26, self.order + 2), self.high_hz or self.sample_rate / 2
        if count <= self.order:
            self.refuse("filters", f"there must be more filters than the {self.order} coefficients")
        if not self.low_hz < high <= self.sample_rate / 2:
            self.refuse("high_hz", f"it must lie above low_hz and within {self.sample_rate / 2:g} Hz")
        bins = self.fft_bins
        frequencies = torch.linspace(0, self.sample_rate / 2, bins, dtype=torch.float64)
        first, last = self.warp(torch.tensor([self.low_hz, high], dtype=torch.float64))
        edges = self.unwarp(torch.linspace(first, last, count + 2, dtype=torch.float64))
        bank = self.filter_bank(frequencies, edges)
        if not bank.any(0).all():
            self.refuse("filters", "some would be narrower than an FFT bin; use fewer, or longer frames")
        # One more filter, flat over all bins, gives the frame's energy by Parseval's theorem.
        parseval = torch.full((bins, 1), 1 / (bins - 1))
        parseval[[0, -1]] /= 2
        self.bank: Tensor
        self.dct: Tensor
        dct = create_dct(self.order + 1, count, "ortho")[:, 1:]
        for name, matrix in {"bank": torch.cat([bank.float(), parseval], 1), "dct": dct}.items():
            by_columns = matrix.T.contiguous().T  # column-major, as the kernels read it
            self.register_buffer(name, by_columns, persistent=False)

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        taper, bank, dct = (buffer.to(dtype=waveforms.dtype) for buffer in (self.taper, self.bank, self.dct))
        bands = band_energies(waveforms, counts, taper, self.hop, self.preemphasis, bank)
        return band_cepstra(bands, dct, BAND_FLOOR), bands[..., -1]


class MFCC(Cepstra):
    """Mel-frequency cepstra (eq. 2.16).

    >>> frames, counts = MFCC(order=12)(torch.randn(2, 16000), torch.tensor([16000, 8000]))
    >>> tuple(frames.shape), counts.tolist()
    ((2, 99, 12), [99, 49])
    """

    def warp(self, hertz: Tensor) -> Tensor:
        return (hertz / 700).log1p()

    def unwarp(self, scaled: Tensor) -> Tensor:
        return 700 * scaled.expm1()


class LFCC(Cepstra):
    """Linear-frequency cepstra."""

    def warp(self, hertz: Tensor) -> Tensor:
        return hertz

    def unwarp(self, scaled: Tensor) -> Tensor:
        return scaled


class BFCC(Cepstra):
    """Cepstra on the Bark scale, 6 asinh(f / 600)."""

    def warp(self, hertz: Tensor) -> Tensor:
        return (hertz / 600).asinh()

    def unwarp(self, scaled: Tensor) -> Tensor:
        return 600 * scaled.sinh()


class Gammachirp(Cepstra):
    """Cepstra of gammachirp auditory filters on the ERB scale. A chirp of 0 gives gammatones."""

    chirp: Annotated[float, msgspec.Meta(ge=-10, le=10)] = -2.0

    def warp(self, hertz: Tensor) -> Tensor:
        return (0.00437 * hertz).log1p()

    def unwarp(self, scaled: Tensor) -> Tensor:
        return scaled.expm1() / 0.00437

    def filter_bank(self, frequencies: Tensor, edges: Tensor) -> Tensor:
        return gammachirp_filters(frequencies, edges[1:-1], self.chirp)
