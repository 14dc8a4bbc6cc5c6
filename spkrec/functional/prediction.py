"""Linear prediction (Mechhoud 2.1.2.1, 2.1.2.3 and annex A). A(z) = 1 + Σ a_k z^-k throughout."""

import torch
from torch import Tensor

from spkrec.functional.framing import windowed_frames
from spkrec.functional.padding import blocks, zero_padding
from spkrec.kernels import primitive

TINY = 1e-30  # lets digital silence give a flat spectrum


def levinson(autocorrelation: Tensor) -> Tensor:
    """Solve the normal equations: lags 0 to p (..., p + 1) -> a_1 to a_p (..., p).

    >>> levinson(torch.tensor([1.0, 0.5]))
    tensor([-0.5000])
    """
    error, coefficients = autocorrelation[..., :1], autocorrelation[..., :0]
    for m in range(1, autocorrelation.shape[-1]):
        mirrored = coefficients.flip(-1)
        residual = autocorrelation[..., m : m + 1] + (mirrored * autocorrelation[..., 1:m]).sum(-1, True)
        reflection = -residual / error
        coefficients = torch.cat([coefficients + reflection * mirrored, reflection], -1)
        error = error * (1 - reflection.square())
    return coefficients


@primitive(triton=True)
def autocorrelation_lpc(
    waveforms: Tensor,
    counts: Tensor,
    window: Tensor,
    hop: int,
    preemphasis: float,
    order: int,
    noise_floor: float,
) -> tuple[Tensor, Tensor]:
    """Waveforms (B, N) -> float64 coefficients (B, T, order) and energies (B, T), zero past counts (B,).

    `noise_floor` adds that share of white noise, which keeps the poles of a pure tone inside the circle.
    """
    size = len(window)

    def correlate(rows: slice, span: slice) -> Tensor:
        frames = windowed_frames(waveforms[rows], window.double(), hop, preemphasis, span)
        return torch.stack(
            [(frames[..., : size - k] * frames[..., k:]).sum(-1) for k in range(order + 1)], -1
        )

    grid = blocks(len(waveforms), (waveforms.shape[1] - size) // hop + 1, size, waveforms)
    lags = torch.cat([torch.cat([correlate(rows, span) for span in spans], 1) for rows, spans in grid])
    lags = zero_padding(lags, counts)
    return levinson(torch.cat([lags[..., :1] * (1 + noise_floor) + TINY, lags[..., 1:]], -1)), lags[..., 0]


def covariance_lpc(
    waveforms: Tensor,
    counts: Tensor,
    window: Tensor,
    hop: int,
    preemphasis: float,
    order: int,
    noise_floor: float,
) -> tuple[Tensor, Tensor]:
    """As `autocorrelation_lpc`, but minimising the error inside the frame only. It may be unstable."""
    size = len(window)
    identity = torch.eye(order, dtype=torch.float64, device=waveforms.device)

    def solve(rows: slice, span: slice) -> Tensor:
        frames = windowed_frames(waveforms[rows], window.double(), hop, preemphasis, span)
        energy = frames.square().sum(-1, keepdim=True)
        delayed = frames.unfold(-1, size - order, 1)
        products = (delayed @ delayed.mT).flip(-1, -2)
        loaded = products[..., 1:, 1:] + (energy[..., None] * noise_floor + TINY) * identity
        return torch.cat([torch.linalg.solve_ex(loaded, -products[..., 1:, 0]).result, energy], -1)

    grid = blocks(len(waveforms), (waveforms.shape[1] - size) // hop + 1, size * order // 4, waveforms)
    solved = torch.cat([torch.cat([solve(rows, span) for span in spans], 1) for rows, spans in grid])
    solved = zero_padding(solved, counts)
    return solved[..., :-1], solved[..., -1]


def lpc_to_cepstrum(coefficients: Tensor, count: int | None = None) -> Tensor:
    """Predictors (..., p) -> the cepstrum c_1 to c_count of 1 / A(z), by eq. 2.12 with a_k = 0 past p."""
    order = coefficients.shape[-1]
    a = coefficients.movedim(-1, 0).contiguous()
    scaled: list[Tensor] = []  # k c_k
    for k in range(1, (count or order) + 1):
        total = -k * a[k - 1] if k <= order else torch.zeros_like(a[0])
        for i in range(1, min(k, order + 1)):
            total = total.addcmul(a[i - 1], scaled[k - i - 1], value=-1)
        scaled.append(total)
    return torch.stack([total / k for k, total in enumerate(scaled, 1)], -1)
