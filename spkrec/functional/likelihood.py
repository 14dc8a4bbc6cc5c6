"""The primitives under every Gaussian mixture.

A weighted Gaussian's log density is a quadratic in z = frame - centre, so it is linear in the monomials
z_i z_j of (z, 1). `terms` (F, 2) lists those (i, j), and `coefficients` (..., K, F) weigh them. Diagonal
and full covariances differ only in the list. The sufficient statistics are sums of the same monomials.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import blocks, length_mask, zero_padding
from spkrec.kernels import primitive


def _monomials(centred: Tensor, terms: Tensor) -> Tensor:
    """Frames less their centre (..., D) -> (..., F)."""
    extended = F.pad(centred, (0, 1), value=1.0)
    if len(terms) == 2 * centred.shape[-1] + 1:  # diagonal covariances: z, z² and 1
        return torch.cat([centred, extended.square()], -1)
    return extended[..., terms[:, 0]] * extended[..., terms[:, 1]]


@primitive(triton=True)
def log_likelihoods(
    frames: Tensor, lengths: Tensor, centres: Tensor, coefficients: Tensor, terms: Tensor, pairs: Tensor
) -> Tensor:
    """Log-likelihoods of frames (B, T, D) under M models, each of S mixtures: an HMM's states, say.

    The models have centres (M, D) and coefficients (M, S, K, F).

    Returns (P, T, S) for pairs (P, 2) of (recording, model), zero past each length.
    """
    frames, shape = zero_padding(frames, lengths), coefficients.shape[1:3]

    def block(rows: slice, span: slice) -> Tensor:
        recordings, models = pairs[rows].unbind(1)
        monomials = _monomials(frames[recordings, span] - centres[models, None], terms)
        return (monomials @ coefficients[models].flatten(1, 2).mT).unflatten(2, shape).logsumexp(3)

    grid = blocks(len(pairs), frames.shape[1], shape.numel() + len(terms), frames)
    parts = [torch.cat([block(rows, span) for span in spans], 1) for rows, spans in grid]
    return zero_padding(torch.cat(parts), lengths[pairs[:, 0]])


@primitive(triton=True)
def moments(
    frames: Tensor,
    lengths: Tensor,
    weights: Tensor,
    centres: Tensor,
    coefficients: Tensor,
    terms: Tensor,
    models: Tensor,
    slots: Tensor,
    slot_count: int,
) -> tuple[Tensor, Tensor]:
    """Posterior-weighted sums of monomials (slots, K, F) and of log-likelihoods (slots,), in float64.

    Recording b of frames (B, T, D), with frame weights (B, T), is aligned to mixture models[b] of
    coefficients (M, K, F) and added to slots[b].
    """
    frames, weights = zero_padding(frames, lengths), zero_padding(weights, lengths)
    sums = frames.new_zeros(slot_count, *coefficients.shape[1:], dtype=torch.float64)
    totals = sums.new_zeros(slot_count)
    for rows, spans in blocks(len(frames), frames.shape[1], sum(coefficients.shape[1:]), frames):
        for span in spans:
            monomials = _monomials(frames[rows, span] - centres[models[rows], None], terms)
            logits = monomials @ coefficients[models[rows]].mT
            peaks = logits.detach().amax(2, keepdim=True)
            masses = (logits - peaks).clamp(min=-50).exp()  # smaller values would be slow subnormals
            mass, weight = masses.sum(2, keepdim=True), weights[rows, span, None]
            weighted = masses.mT @ (monomials * (weight / mass))
            log_likelihood = (weight * (mass.log() + peaks)).double().sum((1, 2))
            sums.index_put_((slots[rows],), weighted.double(), accumulate=True)
            totals.index_put_((slots[rows],), log_likelihood, accumulate=True)
    return sums, totals


@primitive()
def top_components(
    frames: Tensor, lengths: Tensor, centre: Tensor, coefficients: Tensor, terms: Tensor, count: int
) -> Tensor:
    """(B, T, count): the likeliest components of one mixture (K, F) for each frame, best first."""
    frames = zero_padding(frames, lengths)

    def block(rows: slice, span: slice) -> Tensor:
        return (_monomials(frames[rows, span] - centre, terms) @ coefficients.T).topk(count).indices

    grid = blocks(len(frames), frames.shape[1], sum(coefficients.shape), frames)
    parts = [torch.cat([block(rows, span) for span in spans], 1) for rows, spans in grid]
    return zero_padding(torch.cat(parts), lengths)


@primitive(triton=True)
def selected_totals(
    frames: Tensor, lengths: Tensor, centre: Tensor, coefficients: Tensor, selection: Tensor, pairs: Tensor
) -> Tensor:
    """Float64 (P,): log-likelihoods summed over time, using only the components in selection (B, T, C).

    The diagonal mixtures (M, K, 2 D + 1) share one centre; pairs (P, 2) are (recording, mixture).
    """
    centred = zero_padding(frames, lengths) - centre
    monomials = torch.cat([centred, centred.square(), torch.ones_like(centred[..., :1])], 2)
    mask, totals = length_mask(lengths, frames.shape[1]), frames.new_zeros(len(pairs), dtype=torch.float64)
    for rows, spans in blocks(len(pairs), frames.shape[1], selection.shape[2] * monomials.shape[2], frames):
        recordings, models = pairs[rows].unbind(1)
        for span in spans:
            chosen = coefficients[models[:, None, None], selection[recordings, span]]
            logits = (chosen * monomials[recordings, span, None]).sum(3)
            totals[rows] += (logits.logsumexp(2) * mask[recordings, span]).double().sum(1)
    return totals
