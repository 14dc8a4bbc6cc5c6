"""Filter banks and their energies (Mechhoud 2.1.2.4)."""

import torch
from torch import Tensor

from spkrec.functional.framing import windowed_frames
from spkrec.functional.padding import blocks, zero_padding
from spkrec.kernels import primitive


@primitive(triton=True)
def band_energies(
    waveforms: Tensor, counts: Tensor, window: Tensor, hop: int, preemphasis: float, filters: Tensor
) -> Tensor:
    """Power spectra of the frames of waveforms (B, N), through filters (bins, M) -> (B, T, M).

    The FFT has 2 (bins - 1) points, a power of two. Frames past counts (B,) are zero.
    """
    size, frames = 2 * (len(filters) - 1), (waveforms.shape[1] - len(window)) // hop + 1

    def energies(rows: slice, span: slice) -> Tensor:
        spectra = torch.fft.rfft(windowed_frames(waveforms[rows], window, hop, preemphasis, span), size)
        return (spectra.real.square() + spectra.imag.square()) @ filters

    grid = blocks(len(waveforms), frames, size, waveforms)
    parts = [torch.cat([energies(rows, span) for span in spans], 1) for rows, spans in grid]
    return zero_padding(torch.cat(parts), counts)


@primitive()
def band_cepstra(bands: Tensor, transform: Tensor, floor: float) -> Tensor:
    """Band energies (B, T, M + 1), the last of which is the frame's level -> cepstra (B, T, D).

    They are log(band / level + floor) @ transform (M, D).
    """
    # Dividing by the level makes the floor relative. Apart from that it would change only c_0.
    return (bands[..., :-1] / (bands[..., -1:] + 1e-18)).add_(floor).log_() @ transform


def triangular_filters(frequencies: Tensor, edges: Tensor) -> Tensor:
    """Triangles (bins, M) over frequencies (bins,), each from one of edges (M + 2,) to the next but one."""
    rising = (frequencies[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - frequencies[:, None]) / (edges[2:] - edges[1:-1])
    return torch.minimum(rising, falling).clamp(min=0)


def gammachirp_filters(frequencies: Tensor, centres: Tensor, chirp: float) -> Tensor:
    """Power responses (bins, M) of fourth-order gammachirps at centres (M,), each with a peak of one.

    The amplitude is a gammatone's times exp(chirp θ), where θ = atan((f - centre) / (1.019 ERB)).
    """
    offsets = (frequencies[:, None] - centres) / (1.019 * (24.7 + 0.108 * centres))
    power = (1 + offsets.square()) ** -4 * (2 * chirp * offsets.atan()).exp()
    return power / power.amax(0)
