"""The video front end: how blocks move between images (the passage vectors of Larcher, chapter 3)."""

from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor
from torchaudio.functional import create_dct

from spkrec.batch import Stream
from spkrec.component import Component, Positive
from spkrec.functional.motion import (
    COLUMNS,
    ROWS,
    best_displacements,
    block_grid,
    match_blocks,
    subpixel_match,
    without_rigid_motion,
)
from spkrec.functional.mouth import track_mouth

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

UNIT_HEIGHT = 288  # pixels
UNIT_SECONDS = 0.04
REGION_STIFFNESS = 1e-2  # holds the whole region still if it has no texture
SHAPE_MARGIN = 0.125  # of the region's size, added on each side to take in the jaw
SHAPE_SECONDS = 0.2  # what changes more slowly than this is the face, its expression or the light


class Motion(Component):
    """The displacement (down, right) of each of 8 × 4 blocks, row by row, from one image to the next.

    Values are in pixels per image of a 288-line video at 25 images a second, whatever the real size and
    rate. `Motion(region="frame", subpixel=False, remove_head=False)` is Larcher's front end.

    >>> images = torch.randint(256, (5, 144, 180), dtype=torch.uint8)
    >>> tuple(Motion()(images, torch.arange(5) / 25).values.shape)
    (1, 4, 64)
    """

    region: Literal["mouth", "frame"] = "mouth"
    mouth_centre: tuple[Share, Share] | None = None  # (down, across) as shares of the image; None finds it
    mouth_size: tuple[Share, Share] = (0.24, 0.22)  # (height, width) as shares of the image's height
    radius: Annotated[int, msgspec.Meta(ge=1, le=32)] = 5  # of the search, in pixels of a 288-line video
    subpixel: bool = True
    remove_head: bool = True  # takes out the shift, turn and zoom that the blocks share
    stiffness: Positive = 3.0  # holds sub-pixel blocks without texture to the motion of the whole region
    shape: bool = False  # appends 32 values for how the region looks, beside how it moves

    def setup(self) -> None:
        if self.mouth_centre is not None and self.region != "mouth":
            self.refuse("mouth_centre", "it applies only to region=mouth")
        if not min(self.mouth_size):
            self.refuse("mouth_size", "both sides must be above 0")

    def missing(self) -> Stream:
        """A stream of no frames, for a recording without video."""
        values = torch.zeros(1, 1, (3 if self.shape else 2) * ROWS * COLUMNS)
        return Stream(values, torch.zeros(1, dtype=torch.long), torch.zeros(1, 1))

    def blocks(self, images: Tensor) -> tuple[Tensor, tuple[int, int]]:
        """The corners (T, 32, 2) of the blocks in images (T, H, W), and their height and width."""
        image_size = torch.tensor(images.shape[1:], device=images.device)
        extent, centres = image_size.float(), (image_size / 2).expand(len(images), 2)
        if self.region == "mouth":
            extent = extent.new_tensor(self.mouth_size) * images.shape[1]
            if self.mouth_centre is None:
                centres = track_mouth(images)
            else:
                centres = (image_size * extent.new_tensor(self.mouth_centre)).expand(len(images), 2)
        size = max(int(extent[0]) // ROWS, 1), max(int(extent[1]) // COLUMNS, 1)
        origins = (centres - extent.new_tensor([ROWS * size[0], COLUMNS * size[1]]) / 2).round()
        return origins.long()[:, None] + block_grid(ROWS, COLUMNS, size, images.device), size

    def forward(self, images: Tensor, times: Tensor) -> Stream:
        """Grey uint8 images (T, H, W) at rising times (T,) -> a stream (1, T - 1, 64), or 96 with `shape`."""
        if images.ndim != 3 or images.dtype != torch.uint8 or times.shape != images.shape[:1]:
            found = f"{images.dtype} {tuple(images.shape)} and {tuple(times.shape)}"
            raise ValueError(f"expected uint8 images (T, H, W) and times (T,), got {found}")
        if len(images) < 2:
            return Stream(*(tensor.to(images.device) for tensor in self.missing()))
        if not (times.diff() > 0).all():
            raise ValueError("the times of the images must rise")
        corners, size = self.blocks(images)
        zoom = images.shape[1] / UNIT_HEIGHT
        radius = max(round(self.radius * zoom), 1)
        if self.subpixel:
            radius += 1  # interpolation needs the costs on both sides of the best match
        costs = match_blocks(images, corners[:-1], size, radius)
        if self.subpixel:
            shared = subpixel_match(costs.mean(1, keepdim=True), REGION_STIFFNESS).displacement
            moves = subpixel_match(costs, self.stiffness / zoom**2, shared).displacement
        else:
            moves = best_displacements(costs).float()
        if self.remove_head:
            moves = without_rigid_motion(moves, corners[0])
        values = moves.flatten(1) * (UNIT_SECONDS / zoom / times.diff()).float()[:, None]
        middles = ((times[:-1] + times[1:]) / 2).float()
        if self.shape:
            looks = _appearance(images, corners[:, 0], (ROWS * size[0], COLUMNS * size[1]))
            values = torch.cat([values, _less_running_mean((looks[:-1] + looks[1:]) / 2, middles)], 1)
        return Stream(values[None], torch.tensor([len(values)], device=values.device), middles[None])


def _appearance(images: Tensor, origins: Tensor, size: tuple[int, int]) -> Tensor:
    """(T, 32): the lowest cosine terms of the regions of `size` pixels at origins (T, 2).

    Only the terms that are symmetric from left to right are taken. Lips are symmetric; side light is not.
    """

    def span(axis: int) -> Tensor:
        margin = round(SHAPE_MARGIN * size[axis])
        steps = torch.arange(-margin, size[axis] + margin, device=images.device)
        return (origins[:, axis, None] + steps).clamp(0, images.shape[1 + axis] - 1)

    ys, xs = span(0), span(1)
    numbers = torch.arange(len(images), device=images.device)
    lines = images.flatten(0, 1).index_select(0, (numbers[:, None] * images.shape[1] + ys).flatten())
    regions = lines.unflatten(0, ys.shape).gather(2, xs[:, None].expand(*ys.shape, -1)).float()
    regions = regions - regions.mean((1, 2), keepdim=True)
    down = create_dct(ROWS, ys.shape[1], "ortho").to(regions)
    across = create_dct(2 * COLUMNS, xs.shape[1], "ortho").to(regions)[:, ::2]
    return (down.T @ regions @ across).flatten(1) / regions[0].numel() ** 0.5


def _less_running_mean(values: Tensor, times: Tensor) -> Tensor:
    """Values (T, D) at times (T,), less their running mean."""
    values = values - values[0]  # so that a frozen image gives zeros, and not rounding errors
    nearness = (-((times[:, None] - times) / SHAPE_SECONDS).square() / 2).softmax(1)
    return values - nearness @ values
