"""Vector quantisation by the LBG algorithm (Mechhoud 3.1.2)."""

import torch
from torch import Tensor

from spkrec.functional.padding import blocks, full_lengths, length_mask, take_frames, zero_padding
from spkrec.functional.splitting import plan_splits, split_means
from spkrec.kernels import primitive

STEPS_BETWEEN_SPLITS = 3  # only the last size needs to converge


def _nearest(frames: Tensor, codebooks: Tensor) -> tuple[Tensor, Tensor]:
    """Frames (B, T, D) against codebooks (B, K, D) -> cells (B, T) and offsets from their codewords."""
    with torch.no_grad():
        centre = codebooks.mean(1, keepdim=True)
        codes = codebooks - centre
        cells = torch.baddbmm(codes.square().sum(2)[:, None], frames - centre, codes.mT, alpha=-2).argmin(2)
    return cells, frames - take_frames(codebooks, cells)


@primitive(triton=True)
def cell_moments(frames: Tensor, lengths: Tensor, codebooks: Tensor, owners: Tensor) -> Tensor:
    """Assign frames (B, T, D) to the cells of codebooks[owners], of shape (G, K, D) and (B,).

    Returns float64 (G, K, 2 D + 1): each cell's summed offsets from its codeword, their squares, its count.
    """
    count, size, dim = codebooks.shape
    totals = frames.new_zeros(count * size, 2 * dim + 1, dtype=torch.float64)
    frames, mask = zero_padding(frames, lengths), length_mask(lengths, frames.shape[1])
    for rows, spans in blocks(len(frames), frames.shape[1], size + 4 * dim, frames):
        for span in spans:
            cells, offsets = _nearest(frames[rows, span], codebooks[owners[rows]])
            terms = torch.cat([offsets, offsets.square(), torch.ones_like(offsets[..., :1])], 2).double()
            places = (owners[rows, None] * size + cells).flatten()
            # Unlike index_add, this sums in a fixed order on CUDA.
            totals.index_put_((places,), (terms * mask[rows, span, None]).flatten(0, 1), accumulate=True)
    return totals.view(count, size, -1)


@primitive()
def total_distances(frames: Tensor, lengths: Tensor, codebooks: Tensor, pairs: Tensor) -> Tensor:
    """(P,): summed Euclidean distances to the nearest codeword, for (recording, codebook) pairs (P, 2)."""
    frames, mask = zero_padding(frames, lengths), length_mask(lengths, frames.shape[1])
    totals = frames.new_zeros(len(pairs))
    for rows, spans in blocks(len(pairs), frames.shape[1], sum(codebooks.shape[1:]), frames):
        recordings, models = pairs[rows].unbind(1)
        for span in spans:
            offsets = _nearest(frames[recordings, span], codebooks[models])[1]
            totals[rows] += (offsets.norm(dim=2) * mask[recordings, span]).sum(1)
    return totals


@primitive()
def recentre(
    codebooks: Tensor, moments: Tensor, active: Tensor, distortion: Tensor, tolerance: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Lloyd's update from `cell_moments`: each codeword (G, K, D) moves to the mean of its cell.

    Returns the moved codebooks; their float64 distortions (G,); whether each fell from `distortion` by more
    than the share `tolerance` (G,); and which cells are empty (G, K). A codebook that is not `active` (G,)
    keeps its old distortion, and counts as neither falling nor having empty cells.
    """
    dim = codebooks.shape[2]
    sums, squares, counts = moments.split([dim, dim, 1], 2)
    moved = codebooks + sums.to(codebooks.dtype) / counts.to(codebooks.dtype).clamp(min=1)
    found = squares.sum((1, 2)) / counts.sum((1, 2)).clamp(min=1)
    falling = active & (found < distortion * (1 - tolerance))
    return moved, found.where(active, distortion), falling, active[:, None] & (counts[..., 0] == 0)


def _split_cells(codebooks: Tensor, moments: Tensor, empty: Tensor, size: int) -> Tensor:
    """Grow to `size` codewords and refill the `empty` cells, by halving those with the most distortion."""
    dim = codebooks.shape[2]
    sums, squares, counts = moments.detach().to(dtype=codebooks.dtype).tensor_split([dim, -1], 2)
    counts = counts.clamp(min=1)
    scatter = (squares - sums * (sums / counts)).clamp(min=0)
    # Mechhoud's c (1 ± ε) cannot split a centroid at zero; the cell's own spread can.
    return split_means(codebooks, 0.1 * (scatter / counts).sqrt(), *plan_splits(scatter.sum(2), empty, size))


class CodebookGrowth:
    """The LBG algorithm on `count` codebooks at once: call `update(moments(...))` until `done`.

    Each codebook stops when its own distortion stops falling, so it does not depend on the others.
    """

    def __init__(self, start: Tensor, size: int, iterations: int, tolerance: float) -> None:
        """`start` is (count, K, D): any one codeword to grow from, or whole codebooks to refine."""
        self.codebooks, self.size, self.iterations, self.tolerance = start, size, iterations, tolerance
        self.distortion = start.new_full((len(start),), torch.inf, dtype=torch.float64)
        self.active = torch.ones_like(self.distortion, dtype=torch.bool)
        self.steps_at_size = 0
        self.done = False

    def moments(self, frames: Tensor, lengths: Tensor, owners: Tensor) -> Tensor:
        """`cell_moments` of frames (B, T, D) in their owners' (B,) codebooks, except finished ones."""
        return cell_moments(frames, lengths * self.active.index_select(0, owners), self.codebooks, owners)

    def update(self, moments: Tensor) -> None:
        """Take one Lloyd step. Then split cells if it is time to grow, or if some are empty."""
        size = target = self.codebooks.shape[1]
        self.codebooks, self.distortion, falling, empty = recentre(
            self.codebooks, moments, self.active, self.distortion, self.tolerance
        )
        self.steps_at_size += 1
        if size == self.size:
            if size > 1 or self.steps_at_size > 1:  # a lone codeword's first step only finds the mean
                self.active = falling
            self.done = self.steps_at_size >= self.iterations or not self.active.any()
        # A lone codeword needs only two steps: one finds the mean, and one the spread about it.
        elif self.steps_at_size >= (2 if size == 1 else STEPS_BETWEEN_SPLITS):
            target, self.steps_at_size = min(2 * size, self.size), 0
            if target == self.size:
                self.distortion = torch.full_like(self.distortion, torch.inf)
        if target > size or (not self.done and empty.any()):
            self.codebooks = _split_cells(self.codebooks, moments, empty & self.active[:, None], target)


def lbg(
    frames: Tensor,
    size: int,
    lengths: Tensor | None = None,
    iterations: int = 20,
    tolerance: float = 1e-3,
    start: Tensor | None = None,
) -> Tensor:
    """Train a codebook per row: frames (speakers, T, D) -> (speakers, size, D).

    Codebooks double by splitting from one codeword, or from `start` (speakers, K, D). At full size, Lloyd
    steps go on for `iterations` or until the distortion falls by less than `tolerance` of itself.

    >>> lbg(torch.tensor([[[0.0], [2.0], [10.0], [12.0]]]), size=2).flatten()
    tensor([ 1., 11.])
    """
    if frames.ndim != 3 or size < 1 or not frames.shape[1]:
        raise ValueError("lbg needs frames of shape (speakers, time, dim) and a size of at least 1")
    lengths, owners = full_lengths(frames, lengths), torch.arange(len(frames), device=frames.device)
    if start is None:
        start = zero_padding(frames[:, :1], lengths.clamp(max=1))
    elif start.shape[::2] != frames.shape[::2] or start.shape[1] > size:
        raise ValueError(f"start must have shape ({len(frames)}, at most {size}, {frames.shape[2]})")
    growth = CodebookGrowth(start.to(frames), size, iterations, tolerance)
    while not growth.done:
        growth.update(growth.moments(frames, lengths, owners))
    if not growth.codebooks.isfinite().all():
        raise ValueError("the frames hold NaN or infinite values")
    return growth.codebooks
