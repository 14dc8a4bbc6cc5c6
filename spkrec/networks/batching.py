"""Running a network over recordings of any lengths, at a steady cost in time and memory."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from spkrec.functional.padding import concatenate_padded, pad_to

LONGEST = 10_000  # frames; Kaldi's x-vectors have the same limit
CPU_FRAMES, GPU_FRAMES = 1_600, 100_000  # in one call: within the CPU's cache, or enough to fill a GPU
WIDTH_STEP = 16  # widths are multiples of this, because oneDNN and cuDNN pay for each new shape

Embedder = Callable[[Tensor, Tensor], Tensor]


def similar_lengths(frames: Tensor, lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Groups of recordings: their rows (G,) and frames (G, W, D).

    A recording's own length decides W, so batch mates do not matter even to a network that ignores lengths.
    """
    budget = CPU_FRAMES if frames.is_cpu else GPU_FRAMES
    widths = (lengths.clamp(min=1) + WIDTH_STEP - 1) // WIDTH_STEP * WIDTH_STEP
    for width in widths.unique().tolist():
        for rows in (widths == width).nonzero()[:, 0].split(max(budget // width, 1)):
            yield rows, pad_to(frames[rows, :width], [width, frames.shape[2]])


def in_groups(network: Embedder, frames: Tensor, lengths: Tensor) -> Tensor:
    """Call the network on each group of `similar_lengths`, and return its outputs (B, ...) in batch order."""
    order, outputs = [], []
    for rows, group in similar_lengths(frames, lengths):
        order.append(rows)
        outputs.append(network(group, lengths[rows]))
    return concatenate_padded(outputs)[torch.cat(order).argsort()]


def embed(network: Embedder, frames: Tensor, lengths: Tensor) -> Tensor:
    """Frames (B, T, D) -> embeddings (B, E).

    A recording of over LONGEST frames is cut into equal parts, and gets the mean of their embeddings.
    """
    parts = ((lengths + LONGEST - 1) // LONGEST).clamp(min=1)
    if bool((parts > 1).any()):
        return torch.stack([_in_parts(network, *row) for row in zip(frames, lengths, parts, strict=True)])
    return in_groups(network, frames, lengths)


def _in_parts(network: Embedder, frames: Tensor, length: Tensor, parts: Tensor) -> Tensor:
    size = int(length // parts)
    pieces = frames[: size * int(parts)].view(int(parts), size, frames.shape[1])
    return embed(network, pieces, length.new_full((len(pieces),), size)).mean(0)
