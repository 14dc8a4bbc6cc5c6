"""Random changes to crops of log-mel bands, which keep a network from learning its recordings by heart."""

from dataclasses import dataclass

import torch
from torch import Tensor

COLOUR_TERMS = 6  # cosines over the bands, from the constant one on


@dataclass(frozen=True)
class Masks:
    """SpecAugment's masks (D. Park and others, 2019), after a smooth random filter."""

    time: float = 0.0  # the largest share of a crop's frames that is hidden
    bands: float = 0.0  # the largest share of its bands that is hidden
    colour: float = 0.0  # the deviation of each term of the filter, in the units of the frames

    def __call__(self, crops: Tensor, generator: torch.Generator) -> Tensor:
        """Filter and mask crops (B, T, D). Hidden values become their band's mean over the crop."""
        count, frames, bands = crops.shape
        angles = torch.arange(COLOUR_TERMS)[:, None] * (torch.arange(bands) + 0.5) * torch.pi / bands
        filters = self.colour * torch.randn(count, 1, COLOUR_TERMS, generator=generator) @ angles.cos()
        crops = crops + filters.to(crops)
        in_time = _stretches(count, frames, self.time, generator)[:, :, None]
        in_bands = _stretches(count, bands, self.bands, generator)[:, None]
        return torch.where((in_time | in_bands).to(crops.device), crops.mean(1, keepdim=True), crops)


def _stretches(count: int, size: int, share: float, generator: torch.Generator) -> Tensor:
    """(count, size): in each row, one run of up to this share of the places is true."""
    widths = torch.randint(int(share * size) + 1, (count, 1), generator=generator)
    starts = (torch.rand(count, 1, generator=generator) * (size - widths + 1)).long()
    places = torch.arange(size)
    return (places >= starts) & (places < starts + widths)
