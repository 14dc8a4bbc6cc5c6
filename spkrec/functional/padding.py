"""Padded batches: (batch, time, ...) values with a length per row."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from spkrec.kernels import primitive

CPU_CHUNK = 1 << 19  # numbers in a chunk; they fit the CPU's cache
CARD_CHUNK = 1 << 26  # at most; an operation on so many numbers takes far longer than its launch
# A card's free bytes for each number of a chunk, which may have several float64 temporaries.
BYTES_PER_NUMBER = 256


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """(B,) -> (B, size), true before each length."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def full_lengths(values: Tensor, lengths: Tensor | Sequence[int] | None = None) -> Tensor:
    """The lengths (B,) of values (B, T, ...), checked; all T if none are given."""
    if lengths is None:
        return torch.full((len(values),), values.shape[1], device=values.device)
    lengths = torch.as_tensor(lengths)
    if lengths.shape != values.shape[:1] or lengths.is_floating_point():
        raise ValueError(
            f"expected {len(values)} integer lengths, got {lengths.dtype} {tuple(lengths.shape)}"
        )
    check_range(lengths, values.shape[1] + 1, "lengths")
    return lengths.to(values.device, torch.long)


def check_range(indices: Tensor, stop: int, name: str) -> None:
    """Raise unless 0 <= indices < stop, since kernels check no bounds.

    Indices on a GPU are not checked, because reading them would stall its queue.
    """
    if indices.is_cpu and indices.numel():
        values = indices.numpy()
        if values.min() < 0 or values.max() >= stop:
            raise ValueError(f"{name} must lie between 0 and {stop - 1}")


def zero_padding(values: Tensor, lengths: Tensor) -> Tensor:
    """Set everything past each length of values (B, T, ...) to zero, even NaN."""
    mask = length_mask(lengths, values.shape[1])
    return values.where(mask.view(*mask.shape, *[1] * (values.ndim - 2)), 0)


def masked_mean(values: Tensor, lengths: Tensor) -> Tensor:
    """(B, T, ...) -> (B, ...), the mean over real frames; zero where there are none."""
    counts = lengths.clamp(min=1).view(-1, *[1] * (values.ndim - 2))
    return zero_padding(values, lengths).sum(1) / counts


def take_frames(values: Tensor, positions: Tensor) -> Tensor:
    """values[b, positions[b, t]] for values (B, T, ...) and positions (B, U)."""
    rows = positions + torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, positions.shape)


@primitive()
def close_up(values: Tensor, times: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Move the frames of values (B, T, D) and times (B, T) where keep (B, T) is true to the front, in order.

    Returns values, their counts (B,) and times, zero-padded to the largest count or to one frame.
    """
    counts = keep.sum(1)
    width = max(int(counts.max()), 1) if len(keep) else 1
    targets = (keep.cumsum(1) - 1).where(keep, width)  # dropped frames go to a spare last column
    sources = torch.arange(keep.shape[1], device=keep.device).expand_as(keep)
    positions = targets.new_zeros(len(keep), width + 1).scatter_(1, targets, sources)[:, :width]
    values, times = (zero_padding(take_frames(x, positions), counts) for x in (values, times))
    return values, counts, times


def pad_to(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Zero-pad the trailing dimensions of `values` up to `shape`."""
    gaps = [
        gap for size, old in zip(shape[::-1], values.shape[::-1], strict=False) for gap in (0, size - old)
    ]
    return torch.nn.functional.pad(values, gaps) if any(gaps) else values


def concatenate_padded(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate along the first axis, zero-padding the others to the largest."""
    shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    return torch.cat([pad_to(part, shape) for part in parts])


def ranks_within(groups: Tensor) -> Tensor:
    """(N,): for each item, how many earlier items are in the same one of groups (N,)."""
    ordered, order = groups.sort(stable=True)
    ranks = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).scatter_(0, order, ranks)


def all_pairs(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 2): every (row, column), in row-major order."""
    flat = torch.arange(rows * columns, device=device)
    return torch.stack([flat // max(columns, 1), flat % max(columns, 1)], 1)


@functools.cache
def free_bytes(card: torch.device) -> int:
    """The card's free memory when first asked, rounded down to a power of two.

    Chunks decide the order of sums, so their size should not follow every change in the card's load.
    """
    return 1 << max(torch.cuda.mem_get_info(card)[0].bit_length() - 1, 0)


def chunks(count: int, cost: int, like: Tensor, scale: int = 1) -> Iterator[slice]:
    """Slices that cut `count` items into chunks, where working on an item takes `cost` numbers of memory.

    A chunk is sized for the device of `like`: a share of a card's free memory, or `scale` times CPU_CHUNK.
    There is always one slice, so that empty input keeps its shapes.
    """
    room = min(free_bytes(like.device) // BYTES_PER_NUMBER, CARD_CHUNK) if like.is_cuda else CPU_CHUNK * scale
    size = max(room // max(cost, 1), 1)
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def blocks(rows: int, frames: int, cost: int, like: Tensor) -> Iterator[tuple[slice, list[slice]]]:
    """Like `chunks`, over both rows and time, at `cost` numbers a frame.

    Yields a slice of rows with the slices of time to take them in, so even one very long sequence fits.
    """
    spans = list(chunks(frames, cost, like))
    return ((part, spans) for part in chunks(rows, frames * cost, like))
