"""Dynamic time warping (Mechhoud 3.1.1)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.padding import chunks, zero_padding
from spkrec.kernels import primitive


@primitive()
def warping_costs(frames: Tensor, lengths: Tensor, templates: Tensor, sizes: Tensor, pairs: Tensor) -> Tensor:
    """(P,): the cheapest alignment of frames (B, T, D) to templates (M, U, D), for pairs (P, 2).

    `lengths` (B,) and `sizes` (M,) count the real frames of each. A step costs the Euclidean distance, and a
    diagonal step twice that, so the weights of every path add up to length + size.
    """
    frames, templates, parts = zero_padding(frames, lengths), zero_padding(templates, sizes), []
    for rows in chunks(len(pairs), templates.shape[1:].numel(), frames):
        recordings, chosen = pairs[rows].unbind(1)
        references, last = templates[chosen], (sizes[chosen, None] - 1).clamp(min=0)
        costs = frames.new_full(references.shape[:2], torch.inf, dtype=torch.float64)
        for i in range(frames.shape[1]):
            distances = (frames[recordings, i, None] - references).norm(dim=2).double()
            diagonal = F.pad(costs[:, :-1], (1, 0), value=torch.inf if i else 0.0)
            entered = torch.minimum(costs, diagonal + distances) + distances
            along = distances.cumsum(
                1
            )  # with these sums taken off, steps within the row are a running minimum
            costs = ((entered - along).cummin(1).values + along).where(i < lengths[recordings, None], costs)
        parts.append(costs.gather(1, last)[:, 0].where(sizes[chosen] > 0, torch.inf))
    return torch.cat(parts).to(frames.dtype)


def dtw(frames: Tensor, lengths: Tensor, templates: Tensor, sizes: Tensor, pairs: Tensor) -> Tensor:
    """(P,): the mean distance along the best alignment of (recording, template) pairs; inf for empty ones."""
    costs = warping_costs(frames, lengths, templates.to(frames.dtype), sizes, pairs)
    return costs / (lengths[pairs[:, 0]] + sizes[pairs[:, 1]])
