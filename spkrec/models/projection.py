"""A front-end projection trained by gradient through MAP enrolment and scoring."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Scores
from spkrec.component import Count, Positive
from spkrec.functional.adaptation import linear_scores, map_adapt
from spkrec.functional.em import maximize
from spkrec.functional.mixture import Mixture, gather_statistics
from spkrec.functional.padding import length_mask
from spkrec.models.base import Model
from spkrec.models.fusion import Composite
from spkrec.models.mixtures import train_mixtures
from spkrec.models.stages import Driver, GradientStage, plain_loop

MAX_FRAMES = 600  # of a recording in one training step


class ProjectionTraining(GradientStage):
    """Enrols the first half of each background recording, and learns to recognise its second half."""

    name = "projection"

    def __init__(self, model: "Projected", ubm: Mixture) -> None:
        self.model, self.ubm = model, ubm
        self.spread = ubm.merged()[1].sqrt()
        self.change = torch.zeros_like(self.spread.diag()).requires_grad_()  # on standardised features
        self.log_sharpness = ubm.means.new_tensor(2.0).requires_grad_()
        self.generator = torch.Generator().manual_seed(model.seed)
        super().__init__([self.change, self.log_sharpness], model.learning_rate, model.epochs)

    def projection(self) -> Tensor:
        return torch.ones_like(self.spread).diag() + self.change * self.spread / self.spread[:, None]

    def losses(self, data: Recordings) -> Iterator[Tensor]:
        for batch in data:
            order = torch.randperm(len(batch), generator=self.generator).to(batch.labels)
            for rows in order.tensor_split(max(len(batch) // self.model.batch_size, 1)):
                yield self.loss(batch.select(rows))

    def loss(self, batch: Batch) -> Tensor:
        frames, lengths, _ = self.model.read(batch).head(MAX_FRAMES)
        frames, slots = frames @ self.projection(), torch.arange(len(batch)).to(lengths)
        # One differentiable EM step keeps the mixture on the features as they move.
        ubm = maximize(gather_statistics(frames, lengths, self.ubm, 0 * slots, 1)[0], self.ubm, floor=0.05)
        first = length_mask(lengths // 2, frames.shape[1])
        enrolment, tests = (
            gather_statistics(frames, lengths, ubm, slots, len(batch), half) for half in (first, ~first)
        )
        scores = linear_scores(ubm, map_adapt(ubm, enrolment, relevance=16.0).means, tests)
        self.ubm = Mixture(*(part.detach() for part in vars(ubm).values()))
        same = batch.speakers[:, None] == batch.speakers
        return F.cross_entropy(scores * self.log_sharpness.exp(), same.double() / same.sum(1, keepdim=True))


class Projected(Composite):
    """Any model, on features multiplied by a matrix that is learnt on the background."""

    model: Model
    components: Count = 32  # of the small mixture that the matrix is trained through
    epochs: Annotated[int, msgspec.Meta(ge=0)] = 10  # 0 keeps the identity
    batch_size: Count = 64
    learning_rate: Positive = 0.003
    seed: int = 0

    background_settings: ClassVar[tuple[str, ...]] = ("components", "epochs", "batch_size", "learning_rate")

    def parts(self) -> list[Model]:
        return [self.model]

    def project(self, batch: Batch) -> Batch:
        stream = self.read(batch)
        projected = stream._replace(values=stream.values @ self.background["projection"])
        return replace(batch, streams={**batch.streams, self.model.stream: projected})

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        stage = ProjectionTraining(self, train_mixtures(data, self.model.stream, self.components, 4, driver))
        if self.epochs:
            driver(stage, data)
        self.background.set(projection=stage.projection())
        super().fit_background(Mapped(data, self.project), driver)

    def adapt_environment(self, data: Recordings) -> None:
        super().adapt_environment(Mapped(data, self.project))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        super().enroll(Mapped(data, self.project), driver)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        return self.model(self.project(batch), pairs)
