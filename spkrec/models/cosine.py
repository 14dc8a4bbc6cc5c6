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
        frames, lengths, _ = self.read(batch)
        return F.normalize(masked_mean(frames, lengths))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        like = self.read(data[0]).values
        totals = like.new_zeros(count_labels(data), like.shape[2])
        for batch in data:
            totals.index_add_(0, batch.labels, self.directions(batch))
        self.enrolled.append(directions=F.normalize(totals))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        tests, entries, columns = self.directions(batch), self.enrolled["directions"], pairs[:, 1]
        if len(pairs) < len(tests) * len(entries):  # a trial list claims few of the entries
            claimed, columns = columns.unique(return_inverse=True)
            entries = entries[claimed]
        return Scores.of((tests.to(entries) @ entries.T)[pairs[:, 0], columns])
