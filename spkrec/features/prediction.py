"""Front ends from linear prediction (Mechhoud 2.1.2.1 to 2.1.2.3)."""

from typing import Literal

from torch import Tensor

from spkrec.features.base import ShortTime
from spkrec.functional.lsp import lpc_to_lsp
from spkrec.functional.prediction import autocorrelation_lpc, covariance_lpc, lpc_to_cepstrum

NOISE_FLOOR = 1e-9  # 90 dB down: below 16-bit speech, but enough to keep a pure tone's filter stable


class LPC(ShortTime):
    """The coefficients a_1 to a_order of A(z) = 1 + Σ a_k z^-k."""

    method: Literal["autocorrelation", "covariance"] = "autocorrelation"

    def setup(self) -> None:
        super().setup()
        if 2 * self.order > self.frame_size:
            self.refuse("order", f"a frame has only {self.frame_size} samples")

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        predict = autocorrelation_lpc if self.method == "autocorrelation" else covariance_lpc
        return predict(waveforms, counts, self.taper, self.hop, self.preemphasis, self.order, NOISE_FLOOR)


class LPCC(LPC):
    """The cepstrum c_1 to c_order of the all-pole model (eq. 2.12)."""

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        coefficients, energies = super().analyze(waveforms, counts)
        return lpc_to_cepstrum(coefficients), energies


class LSP(LPC):
    """Line spectral frequencies in radians, rising in (0, π)."""

    def setup(self) -> None:
        super().setup()
        if self.method == "covariance":
            self.refuse("method", "its filter may be unstable, and then has no line spectral pairs")

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        coefficients, energies = super().analyze(waveforms, counts)
        return lpc_to_lsp(coefficients), energies
