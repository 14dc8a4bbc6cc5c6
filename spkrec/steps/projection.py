"""A projection of the frames, trained by gradient through MAP enrolment and scoring."""

from typing import Annotated

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spkrec.batch import Batch, Columns, Recordings, Stream
from spkrec.buffers import Buffers
from spkrec.component import Count, Positive
from spkrec.functional.adaptation import linear_scores, map_adapt
from spkrec.functional.em import maximize
from spkrec.functional.mixture import Mixture, gather_statistics
from spkrec.functional.padding import length_mask
from spkrec.models.crops import Crops
from spkrec.models.mixtures import load_mixture, store_mixture, train_mixtures
from spkrec.models.stages import Driver, GradientStage, plain_loop
from spkrec.steps.base import Step

MAX_FRAMES = 600  # of a recording in one training step
EM_ITERATIONS = 4  # of the mixture, before the projection is trained


class ProjectionTraining(GradientStage):
    """Enrols the first half of each background recording, and learns to recognise its second half."""

    name = "gradient"

    def __init__(self, ubm: Mixture, crops: Crops, learning_rate: float) -> None:
        super().__init__(crops, learning_rate)
        self.ubm, self.spread = Buffers().to(ubm.means), nn.Buffer(ubm.merged()[1].sqrt())
        store_mixture(self.ubm, ubm)
        self.change = nn.Parameter(
            torch.zeros_like(self.spread.diag())
        )  # to the identity, in units of `spread`
        self.log_sharpness = nn.Parameter(ubm.means.new_tensor(2.0))  # scales scores into logits

    def projection(self) -> Tensor:
        return torch.ones_like(self.spread).diag() + self.change * self.spread / self.spread[:, None]

    def loss(self, batch: Batch) -> Tensor:
        (frames, lengths, _), ubm = batch.streams[self.crops.stream], load_mixture(self.ubm)
        frames, slots = (frames @ self.projection()).to(ubm.means), torch.arange(len(batch)).to(lengths)
        # One differentiable EM step keeps the mixture on the features as they move.
        everything = gather_statistics(frames, lengths, ubm, torch.zeros_like(slots), count=1)[0]
        ubm = maximize(everything, ubm, floor=0.05)
        store_mixture(self.ubm, Mixture(*(tensor.clone() for tensor in vars(ubm).values())))
        first = length_mask(lengths // 2, frames.shape[1])
        enrolment, tests = (
            gather_statistics(frames, lengths, ubm, slots, len(batch), half) for half in (first, ~first)
        )
        scores = linear_scores(ubm, map_adapt(ubm, enrolment, relevance=16.0).means, tests)
        same = batch.speakers[:, None] == batch.speakers
        return F.cross_entropy(scores * self.log_sharpness.exp(), same.double() / same.sum(1, keepdim=True))


class Projection(Step):
    """Frames times a matrix that is learnt on the background."""

    components: Count = 32  # of the small mixture that the matrix is trained through
    epochs: Annotated[int, msgspec.Meta(ge=0)] = 10  # 0 keeps the identity
    batch_size: Count = 64
    learning_rate: Positive = 0.003
    seed: int = 0

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        ubm = train_mixtures(data, self.stream, self.components, EM_ITERATIONS, driver)
        crops = Crops(data, self.stream, MAX_FRAMES, self.batch_size, self.epochs, self.seed)
        stage = ProjectionTraining(ubm, crops, self.learning_rate)
        if self.epochs:
            driver(stage, data)
        self.background.set(projection=stage.projection())

    def transform(self, stream: Stream) -> Stream:
        projection = self.background["projection"]
        return stream.with_values(stream.values.to(projection) @ projection)

    def columns(self, given: Columns) -> Columns:
        return given
