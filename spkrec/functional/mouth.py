"""Finding and following a talking mouth with no face detector.

Block matching explains whatever only moves. Lips that part show teeth and darkness which no displacement
explains, and unlike eyelids they do so all the time. The mouth is where most is left unexplained.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.functional.motion import block_grid, match_blocks, subpixel_match

SEARCH_ROWS = 135  # images are shrunk to about this height
CELLS = 17  # search cells down an image; two of them span the mouth of a head-and-shoulders view
SEARCH_PAIRS = 32  # of consecutive images; enough to tell lips from blinks
RADIUS = 3  # pixels of the shrunk image that a cell is searched within
STIFFNESS = 2.0  # see `best_displacements`
FAINT_TEXTURE = 100.0  # a sharpness below which what is unexplained is mostly noise


def _shrink(images: Tensor, factor: int) -> Tensor:
    if factor == 1:
        return images
    rows, columns = (size // factor * factor for size in images.shape[1:])
    # Averaging two pixels of each square smooths enough, at a fraction of the cost of all.
    first, second = (images[:, start:rows:factor, start:columns:factor] for start in (0, 1))
    return (first >> 1) + (second >> 1)


def _deformation(
    images: Tensor, pairs: Tensor, origins: Tensor, shape: tuple[int, int], cell: int, span: int
) -> Tensor:
    """How much each window of `span`² cells changes shape, for a grid of `shape` cells at origins (P, 2)."""
    corners = origins[:, None] + block_grid(*shape, (cell, cell), images.device)
    side = 2 * RADIUS + 1
    costs = match_blocks(images, corners, (cell, cell), RADIUS, pairs).view(len(pairs), *shape, side * side)
    windows = F.avg_pool2d(costs.permute(0, 3, 1, 2), span, stride=1).permute(0, 2, 3, 1)
    match = subpixel_match(windows.unflatten(3, (side, side)), STIFFNESS)
    # Averaging fourth roots favours steady change over rare, large ones: blinks, or jerks beyond RADIUS.
    return (match.cost / (match.sharpness + FAINT_TEXTURE)).pow(0.25).mean(0).square()


def follow_head(images: Tensor, centre: Tensor, size: int) -> Tensor:
    """(T, 2): how far the square of `size` pixels around `centre` (2,) lies from its mean place."""
    costs = match_blocks(images, (centre - size / 2).round()[None], (size, size), radius=5)
    track = F.pad(subpixel_match(costs[:, 0], stiffness=1e-2).displacement.cumsum(0), (0, 0, 1, 0))
    return track - track.mean(0)


def track_mouth(images: Tensor) -> Tensor:
    """(T, 2): the middle of the mouth (y, x) in each of at least two images (T, H, W) of uint8."""
    factor = max(round(images.shape[1] / SEARCH_ROWS), 1)
    images, device = _shrink(images, factor), images.device
    cell = max(round(images.shape[1] / CELLS / 2), 1) * 2
    first = (
        torch.linspace(0, len(images) - 2, min(len(images) - 1, SEARCH_PAIRS), device=device).round().long()
    )
    pairs = torch.stack([first, first + 1], 1)

    shape = max(images.shape[1] // cell, 2), max(images.shape[2] // cell, 2)
    coarse = _deformation(images, pairs, torch.zeros_like(pairs), shape, cell, span=2)
    # Mouths tend to lie just below the middle of the picture; this settles ties with collars and hair.
    down, across = (torch.linspace(-1, 1, size, device=device) for size in coarse.shape)
    coarse = coarse * (1 - (down[:, None] - 0.2).square() / 4) * (1 - across.square() / 2)
    place = block_grid(len(down), len(across), (cell, cell), device)[coarse.argmax()] + cell

    # Search again around that place, on 10 × 10 cells of half the size. They follow the head, so that its
    # motion does not blur the result.
    track = follow_head(images, place - place.new_tensor([cell, 0]), 5 * cell)
    half = cell // 2
    origins = (place + track[first] - 5 * half).round()
    fine = _deformation(images, pairs, origins, (10, 10), half, span=3).flatten()
    # The mouth is the weighted middle of those of the 8 × 8 windows that come within 30 % of the peak.
    weights = (fine - 0.7 * fine.max()).clamp(min=0) + 1e-9
    offsets = block_grid(8, 8, (half, half), device) - 3.5 * half
    return (place + weights @ offsets / weights.sum() + track) * factor
