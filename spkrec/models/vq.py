"""Vector quantisation (Mechhoud 3.1.2 and 4.5.2)."""

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Count, NonNegative
from spkrec.functional.quantization import STEPS_BETWEEN_SPLITS, CodebookGrowth, total_distances
from spkrec.models.base import Model, count_labels
from spkrec.models.stages import Driver, StatisticsStage, plain_loop


class CodebookTraining(StatisticsStage):
    name = "lbg"

    def __init__(self, stream: str, growth: CodebookGrowth) -> None:
        self.stream, self.growth = stream, growth
        self.steps = STEPS_BETWEEN_SPLITS * growth.size.bit_length() + growth.iterations

    @property
    def grown(self) -> bool:
        return self.growth.codebooks.shape[1] == self.growth.size

    def gather(self, batch: Batch) -> Tensor:
        frames, lengths, _ = batch.streams[self.stream]
        return self.growth.moments(frames, lengths, batch.labels)

    def update(self, statistics: Tensor) -> dict[str, Tensor]:
        self.growth.update(statistics)
        self.done = self.growth.done
        return {"distortion": self.growth.distortion.mean(), "codes": torch.tensor(statistics.shape[1])}


def train_codebooks(
    data: Recordings, stream: str, codes: int, driver: Driver, iterations: int = 20, tolerance: float = 1e-3
) -> Tensor:
    """(labels, codes, D): a codebook for each label, by LBG."""
    like = data[0].streams[stream].values
    start = like.new_zeros(count_labels(data), 1, like.shape[2])
    stage = CodebookTraining(stream, CodebookGrowth(start, codes, iterations, tolerance))
    driver(stage, data)
    return stage.growth.codebooks


class VQ(Model):
    """A codebook per speaker. The score is minus the mean distance to the nearest codeword."""

    codes: Count = 32
    iterations: Count = 20  # at most, once a codebook has all its codes
    tolerance: NonNegative = 1e-3  # training stops when distortion falls by less than this share

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        codebooks = train_codebooks(data, self.stream, self.codes, driver, self.iterations, self.tolerance)
        self.enrolled.append(codebooks=codebooks)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        frames, lengths, _ = self.read(batch)
        codebooks = self.enrolled["codebooks"].to(frames.dtype)
        return Scores.of(-total_distances(frames, lengths, codebooks, pairs) / lengths[pairs[:, 0]])
