"""I-vectors: the place of a recording in a space of total variability."""

from typing import Any

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.component import Count, Positive
from spkrec.functional.variability import TotalVariability, VariabilitySums
from spkrec.models.mixtures import load_mixture, recording_statistics, store_mixture, train_mixtures
from spkrec.models.stages import Driver, StatisticsStage, plain_loop
from spkrec.steps.base import Step
from spkrec.steps.supervector import Supervector

START = 0.01  # the spread of the first matrix; from a small one, the first passes find the principal axes


class IVector(Step):
    """The posterior mean of the few factors that move the UBM's means to a recording's."""

    size: Count = 100
    passes: Count = 5  # of EM for the total variability matrix
    components: Count = 256
    iterations: Count = 10  # of EM for the UBM at full size
    coarse: Count | None = None  # if set, frames are assigned and whitened as in a Supervector
    temperature: Positive = 1.3  # with `coarse`
    seed: int = 0

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        like = self.read(data[0]).values
        if self.size > (limit := self.components * like.shape[2]):
            self.refuse("size", f"the means of {self.components} components have only {limit} values")
        self._fit_mixture(data, driver)
        generator = torch.Generator().manual_seed(self.seed)
        start = START * torch.randn(self.components, like.shape[2], self.size, generator=generator)
        stage = VariabilityTraining(self, start.to(like))
        driver(stage, data)
        self.background.set(matrix=stage.space.matrix)

    def _fit_mixture(self, data: Recordings, driver: Driver) -> None:
        if self.coarse is None:
            ubm = train_mixtures(data, self.stream, self.components, self.iterations, driver)
            store_mixture(self.background, ubm)
            return
        shared = "stream", "components", "iterations", "coarse", "temperature"
        sounds = Supervector(**{name: getattr(self, name) for name in shared})
        sounds.fit(data, driver)
        self.background.set(**sounds.background.tensors())

    def statistics(self, stream: Stream) -> tuple[Tensor, Tensor]:
        """Each recording's counts (B, K) and whitened residuals (B, K, D)."""
        ubm = load_mixture(self.background)
        statistics = recording_statistics(stream, ubm)
        centres = ubm.means if self.coarse is None else self.background["centres"]
        residuals = (statistics.sums - statistics.counts[..., None] * centres).to(centres)
        if self.coarse is None:
            return statistics.counts, residuals * ubm.variances.rsqrt()
        return statistics.counts, torch.einsum("kij,nkj->nki", self.background["whitening"], residuals)

    def transform(self, stream: Stream) -> Stream:
        space = TotalVariability(self.background["matrix"])
        return stream.as_vectors(space.ivectors(*self.statistics(stream)))


class VariabilityTraining(StatisticsStage):
    """EM for the matrix. A batch's statistics are gathered afresh on each pass, so memory stays flat."""

    name = "total_variability"

    def __init__(self, extractor: IVector, start: Tensor) -> None:
        self.extractor, self.steps = extractor, extractor.passes
        self.restore({"position": 0, "matrix": start})

    def gather(self, batch: Batch) -> VariabilitySums:
        return self.space.gather(*self.extractor.statistics(self.extractor.read(batch)))

    def update(self, statistics: VariabilitySums) -> dict[str, Tensor]:
        self.space: TotalVariability = self.space.maximize(statistics)
        self.position += 1
        self.done = self.position == self.steps
        return {"log_likelihood_gain": statistics.log_likelihood / statistics.frames}

    def state(self) -> dict[str, Any]:
        return {"position": self.position, "matrix": self.space.matrix}

    def restore(self, state: dict[str, Any]) -> None:
        self.position, self.space = state["position"], TotalVariability(state["matrix"])
        self.done = self.position == self.steps
