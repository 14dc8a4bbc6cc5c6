"""Block matching between images (Larcher, chapter 3). Positions and displacements are (y, x) in pixels."""

from typing import NamedTuple

import torch
from torch import Tensor

from spkrec.functional.padding import check_range, chunks
from spkrec.kernels import primitive

ROWS, COLUMNS = 8, 4  # Larcher's 32 blocks; lips move mostly up and down, so rows are finer
MAX_BLOCK_ROWS = 4096  # the kernel sums a strip of 8 columns in 32 bits


class Match(NamedTuple):
    displacement: Tensor  # (..., 2)
    cost: Tensor  # (...), the mean squared difference that remains at that displacement
    sharpness: Tensor  # (...), the curvature of the cost around it: high where the block has texture


@primitive(torch.uint8)
def block_costs(images: Tensor, pairs: Tensor, corners: Tensor, size: tuple[int, int], radius: int) -> Tensor:
    """Sums of squared differences (P, N, 2 radius + 1, 2 radius + 1), on checked arguments."""
    dtype, side = torch.promote_types(images.dtype, torch.float32), 2 * radius + 1

    def cut(numbers: Tensor, places: Tensor, margin: int) -> Tensor:
        """The blocks at places (P, N, 2) of the images numbered (P,), with a margin on every side."""

        def pixels(axis: int) -> Tensor:
            steps = torch.arange(-margin, size[axis] + margin, device=images.device)
            return (places[..., axis, None] + steps).clamp(0, images.shape[1 + axis] - 1)

        ys, xs = pixels(0), pixels(1)
        return images[numbers[:, None, None, None], ys[..., None], xs[..., None, :]].to(dtype)

    def costs(rows: slice) -> Tensor:
        blocks = cut(pairs[rows, 0], corners[rows], 0)[:, :, None, None]
        candidates = cut(pairs[rows, 1], corners[rows], radius).unfold(2, size[0], 1).unfold(3, size[1], 1)
        return (candidates - blocks).square().sum((4, 5))

    cost = corners.shape[1] * side * side * size[0] * size[1]
    return torch.cat([costs(rows) for rows in chunks(len(pairs), cost, images)])


def match_blocks(
    images: Tensor, corners: Tensor, size: tuple[int, int], radius: int, pairs: Tensor | None = None
) -> Tensor:
    """Compare blocks of one image with every displacement of up to `radius` pixels in another.

        images   (T, H, W) grey; the outermost pixels repeat beyond the borders
        corners  (N, 2) or (P, N, 2): each block's top left in the first image of a pair
        pairs    (P, 2) of image numbers; each image and the next by default

    Returns the mean squared differences (P, N, 2 radius + 1, 2 radius + 1).

    >>> image = torch.randint(256, (40, 40), dtype=torch.uint8)
    >>> images = torch.stack([image, image.roll((2, -1), (0, 1))])
    >>> best_displacements(match_blocks(images, torch.tensor([[16, 16]]), (8, 8), radius=3))
    tensor([[[ 2, -1]]])
    """
    if images.ndim != 3 or not images.shape[1:].numel() or corners.shape[-1] != 2:
        shapes = f"{tuple(images.shape)} and {tuple(corners.shape)}"
        raise ValueError(f"expected images (T, H, W) and corners (..., N, 2), got {shapes}")
    if radius < 0 or min(size) < 1 or size[0] > MAX_BLOCK_ROWS:
        raise ValueError(f"cannot match blocks of {size} pixels within a radius of {radius}")
    if pairs is None:
        first = torch.arange(max(len(images) - 1, 0), device=images.device)
        pairs = torch.stack([first, first + 1], 1)
    check_range(pairs, len(images), "pairs")
    corners = corners.long().expand(len(pairs), -1, 2)
    return block_costs(images, pairs.long(), corners, size, radius) / (size[0] * size[1])


def block_grid(rows: int, columns: int, step: tuple[int, int], device: torch.device) -> Tensor:
    """(rows * columns, 2): the corners of a grid of blocks, row by row from (0, 0)."""
    ys, xs = torch.arange(rows, device=device), torch.arange(columns, device=device)
    return torch.cartesian_prod(ys * step[0], xs * step[1])


def best_displacements(costs: Tensor, stiffness: float = 1e-4, rest: Tensor | None = None) -> Tensor:
    """Integer (..., 2): the minimum of costs (..., S, S) + stiffness |displacement - rest|².

    The second term keeps a block without texture at `rest` (..., 2), which is zero by default.
    """
    side = costs.shape[-1]
    offsets = block_grid(side, side, (1, 1), costs.device) - side // 2
    gaps = offsets if rest is None else offsets - rest[..., None, :]
    return offsets[(costs.flatten(-2) + stiffness * gaps.square().sum(-1)).argmin(-1)]


def subpixel_match(costs: Tensor, stiffness: float, rest: Tensor | None = None) -> Match:
    """As `best_displacements`, refined to the bottom of a paraboloid through the nine costs around it."""
    side = costs.shape[-1]
    whole = best_displacements(costs[..., 1:-1, 1:-1], stiffness, rest)
    # Where the 3 × 3 costs around zero displacement lie, once the costs are flattened.
    around = block_grid(3, 3, (side, 1), costs.device).sum(1) + (side // 2 - 1) * (side + 1)
    patch = costs.flatten(-2).gather(-1, (whole[..., :1] * side + whole[..., 1:]) + around)
    up_left, up, up_right, left, middle, right, down_left, down, down_right = patch.unbind(-1)
    slope = torch.stack([down - up, right - left], -1) / 2
    curve = (torch.stack([down + up, right + left], -1) - 2 * middle[..., None]).clamp(min=0)
    limit = curve.prod(-1, keepdim=True).sqrt()  # keeps the paraboloid from being a saddle
    twist = ((up_left + down_right - up_right - down_left)[..., None] / 4).clamp(-limit, limit)
    # One Newton step on cost + stiffness |displacement - rest|², with its 2 × 2 Hessian inverted by hand.
    gradient = slope + 2 * stiffness * (whole if rest is None else whole - rest)
    diagonal = curve + 2 * stiffness
    step = (twist * gradient.flip(-1) - diagonal.flip(-1) * gradient) / (
        diagonal.prod(-1, keepdim=True) - twist.square()
    )
    step = step.clamp(-1, 1)
    cost = middle + (step * (slope + (curve * step + twist * step.flip(-1)) / 2)).sum(-1)
    return Match(whole + step, cost.clamp(min=0), curve.sum(-1))


def opening(passages: Tensor) -> Tensor:
    """Passage vectors (..., 64) -> (...): how fast the lips part.

    A passage vector is Larcher's name for the (y, x) displacements of the 32 blocks from one image to the
    next. The result is the downward motion of the lower half less that of the upper, in the middle columns.
    """
    if passages.shape[-1] != 2 * ROWS * COLUMNS:
        raise ValueError(f"expected passage vectors of {2 * ROWS * COLUMNS} values, got {passages.shape[-1]}")
    upper, lower = passages.unflatten(-1, (2, -1, COLUMNS, 2))[..., 1:-1, 0].mean((-1, -2)).unbind(-1)
    return lower - upper


def without_rigid_motion(displacements: Tensor, positions: Tensor) -> Tensor:
    """Displacements (..., N, 2) of blocks at positions (N, 2), less the closest shift, turn and zoom."""
    moves, places = (
        torch.view_as_complex(x.to(displacements).contiguous()) for x in (displacements, positions)
    )
    moves, places = moves - moves.mean(-1, keepdim=True), places - places.mean()
    factor = (moves * places.conj()).sum(-1, keepdim=True) / places.abs().square().sum().clamp(min=1e-9)
    return torch.view_as_real(moves - factor * places)
