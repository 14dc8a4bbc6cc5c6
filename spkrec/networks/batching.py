"""Running a network over recordings of any lengths, at a steady cost in time and memory."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from spkrec.functional.padding import pad_to

LONGEST = 10_000  # frames; Kaldi's x-vectors have the same limit
CPU_FRAMES, GPU_FRAMES = 1_600, 100_000  # in one call: within the CPU's cache, or enough to fill a GPU
WIDTH_STEP = 16  # the backends prepare each new shape at some cost, so shapes should recur

Embedder = Callable[[Tensor, Tensor], Tensor]


def similar_lengths(frames: Tensor, lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Groups of recordings with little padding, shortest first: their rows (G,) and frames (G, W, D)."""
    budget = CPU_FRAMES if frames.is_cpu else GPU_FRAMES
    ordered, order = lengths.clamp(min=1).sort(stable=True)
    widths = ((ordered + WIDTH_STEP - 1) // WIDTH_STEP * WIDTH_STEP).tolist()
    start = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or widths[stop] * (stop + 1 - start) > budget:
            rows, width = order[start:stop], widths[stop - 1]
            yield rows, pad_to(frames[rows, :width], [width, frames.shape[2]])
            start = stop


def embed(network: Embedder, frames: Tensor, lengths: Tensor) -> Tensor:
    """Frames (B, T, D) -> (B, E). A recording of over LONGEST frames gets the mean of its equal parts'."""
    parts = ((lengths + LONGEST - 1) // LONGEST).clamp(min=1)
    if bool((parts > 1).any()):
        return torch.stack([_in_parts(network, *row) for row in zip(frames, lengths, parts, strict=True)])
    groups = [(rows, network(group, lengths[rows])) for rows, group in similar_lengths(frames, lengths)]
    order, embeddings = map(torch.cat, zip(*groups, strict=True))
    return embeddings[order.argsort()]


def _in_parts(network: Embedder, frames: Tensor, length: Tensor, parts: Tensor) -> Tensor:
    size = int(length // parts)
    pieces = frames[: size * int(parts)].view(int(parts), size, frames.shape[1])
    return embed(network, pieces, length.new_full((len(pieces),), size)).mean(0)
