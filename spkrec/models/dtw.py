"""Templates matched by dynamic time warping (Mechhoud 3.1.1)."""

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores, Stream
from spkrec.errors import InputError
from spkrec.functional.padding import ranks_within
from spkrec.functional.warping import dtw
from spkrec.models.base import Model, count_labels
from spkrec.models.stages import Driver, plain_loop

MAX_FRAMES = 6000  # the cost of an alignment is the product of two lengths


class DTW(Model):
    """Every enrolment take is a template. The score is minus the mean distance to the closest one."""

    def read(self, batch: Batch) -> Stream:
        stream = super().read(batch)
        if stream.values.shape[1] > MAX_FRAMES:
            raise InputError(
                f"DTW aligns takes of at most {MAX_FRAMES} frames; cut longer ones into segments"
            )
        return stream

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        values, lengths, _ = Stream.concatenate([self.read(batch) for batch in data])
        labels = torch.cat([batch.labels for batch in data])
        takes = ranks_within(labels)
        templates = values.new_zeros(count_labels(data), int(takes.max()) + 1, *values.shape[1:])
        sizes = lengths.new_zeros(templates.shape[:2])
        templates[labels, takes], sizes[labels, takes] = values, lengths
        self.enrolled.append(templates=templates, sizes=sizes)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        templates, sizes = self.enrolled["templates"], self.enrolled["sizes"]
        frames, lengths, _ = self.read(batch)
        trials, takes = sizes[pairs[:, 1]].nonzero().unbind(1)  # each trial against each take of its entry
        listed = torch.stack([pairs[trials, 0], pairs[trials, 1] * sizes.shape[1] + takes], 1)
        distances = dtw(frames, lengths, templates.flatten(0, 1), sizes.flatten(), listed)
        closest = distances.new_full((len(pairs),), torch.inf).scatter_reduce(0, trials, distances, "amin")
        return Scores.of(-closest)
