"""Cosine scoring of embeddings."""

import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.functional.padding import masked_mean
from spkrec.models.base import Model, count_labels
from spkrec.models.stages import Driver, plain_loop


class Cosine(Model):
    """A recording is the direction of its mean frame, and an entry the mean direction of its takes."""

    def directions(self, batch: Batch) -> Tensor:
        return F.normalize(masked_mean(*self.read(batch)[:2]))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        like = self.read(data[0]).values
        totals = like.new_zeros(count_labels(data), like.shape[2])
        for batch in data:
            totals.index_add_(0, batch.labels, self.directions(batch))
        self.enrolled.append(directions=F.normalize(totals))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        return Scores.of((self.directions(batch) @ self.enrolled["directions"].T)[pairs[:, 0], pairs[:, 1]])
