"""A front-end projection trained by gradient through MAP enrolment and scoring."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.component import Count, Positive
from spkrec.functional.adaptation import linear_scores, map_adapt
from spkrec.functional.em import maximize
from spkrec.functional.mixture import Mixture, gather_statistics
from spkrec.functional.padding import length_mask
from spkrec.models.composite import Transformed
from spkrec.models.mixtures import train_mixtures
from spkrec.models.stages import Driver, GradientStage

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


class Projected(Transformed):
    """Any model, on features multiplied by a matrix that is learnt on the background."""

    components: Count = 32  # of the small mixture that the matrix is trained through
    epochs: Annotated[int, msgspec.Meta(ge=0)] = 10  # 0 keeps the identity
    batch_size: Count = 64
    learning_rate: Positive = 0.003
    seed: int = 0

    background_settings: ClassVar[tuple[str, ...]] = ("components", "epochs", "batch_size", "learning_rate")

    def fit_transform(self, data: Recordings, driver: Driver) -> None:
        stage = ProjectionTraining(self, train_mixtures(data, self.stream, self.components, 4, driver))
        if self.epochs:
            driver(stage, data)
        self.background.set(projection=stage.projection())

    def transform(self, stream: Stream) -> Tensor:
        return stream.values @ self.background["projection"]
