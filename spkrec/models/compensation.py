"""Channel compensation: a microphone or a room adds a constant to every frame's cepstra."""

from typing import Annotated, ClassVar

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Recordings, Stream
from spkrec.component import Count
from spkrec.functional.mixture import gather_statistics
from spkrec.models.composite import Transformed
from spkrec.models.mixtures import load_mixture, store_mixture, train_mixtures
from spkrec.models.stages import Driver

STEPS = 3


class Compensated(Transformed):
    """Any model, on features less the offset that makes each recording likeliest under a small mixture.

    Unlike a recording's mean, that offset hardly depends on which sounds a short take happens to hold.
    """

    components: Count = 64
    strength: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.75  # part of the offset is the speaker's own

    background_settings: ClassVar[tuple[str, ...]] = ("components", "strength")

    def fit_transform(self, data: Recordings, driver: Driver) -> None:
        first = train_mixtures(data, self.stream, self.components, 4, driver)
        store_mixture(self.background, first, "channel_")
        # The first mixture has spent components on channels; one trained without them finds offsets better.
        cleaned = train_mixtures(self.transform_all(data), self.stream, self.components, 4, driver)
        store_mixture(self.background, cleaned, "channel_")

    def transform(self, stream: Stream) -> Tensor:
        mixture, (frames, lengths, _) = load_mixture(self.background, "channel_"), stream
        offsets, slots = torch.zeros_like(frames[:, :1]), torch.arange(len(frames), device=frames.device)
        for _step in range(STEPS):
            statistics = gather_statistics(frames - offsets, lengths, mixture, slots, len(frames))
            counts = statistics.counts[..., None]
            residuals = ((statistics.sums - counts * mixture.means) / mixture.variances).sum(1, keepdim=True)
            precision = (counts / mixture.variances).sum(1, keepdim=True)
            offsets = offsets + (residuals / (precision + 1e-30)).to(frames)
        return frames - self.strength * offsets
