"""Channel compensation: a microphone or a room adds a constant to every frame's cepstra."""

from dataclasses import replace
from typing import Annotated

import msgspec
import torch

from spkrec.batch import Batch, Columns, Mapped, Recordings, Stream
from spkrec.component import Count
from spkrec.models.mixtures import load_mixture, recording_statistics, store_mixture, train_mixtures
from spkrec.models.stages import Driver, plain_loop
from spkrec.steps.base import Step

EM_ITERATIONS = 4
REFINEMENTS = 3  # of a recording's offset


class Compensation(Step):
    """Subtracts from each recording's frames the offset that makes them likeliest under a small mixture.

    Unlike a recording's mean, that offset hardly depends on which sounds a short take happens to hold.
    """

    components: Count = 64
    # The share of the offset that is removed. Part of the offset is the speaker's voice, not the channel.
    strength: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.75

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        def clean(batch: Batch) -> Batch:
            return replace(batch, streams={self.stream: self.transform(self.read(batch))})

        first = train_mixtures(data, self.stream, self.components, EM_ITERATIONS, driver)
        store_mixture(self.background, first, "channel_")
        # The first mixture has spent components on channels; one trained without them finds offsets better.
        cleaned = Mapped(data, clean).kept_if_small()
        second = train_mixtures(cleaned, self.stream, self.components, EM_ITERATIONS, driver)
        store_mixture(self.background, second, "channel_")

    def transform(self, stream: Stream) -> Stream:
        mixture, frames = load_mixture(self.background, "channel_"), stream.values
        offsets = torch.zeros_like(frames[:, :1])
        for _ in range(REFINEMENTS if self.components > 1 else 1):  # one is exact for one Gaussian
            statistics = recording_statistics(stream._replace(values=frames - offsets), mixture)
            counts = statistics.counts[..., None]
            residuals = ((statistics.sums - counts * mixture.means) / mixture.variances).sum(1, keepdim=True)
            precision = (counts / mixture.variances).sum(1, keepdim=True)
            offsets = offsets + (residuals / (precision + 1e-30)).to(frames)
        return stream.with_values(frames - self.strength * offsets)

    def columns(self, given: Columns) -> Columns:
        return given
