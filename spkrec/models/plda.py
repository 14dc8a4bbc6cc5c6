"""Scoring vectors by probabilistic linear discriminant analysis."""

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Count
from spkrec.functional.padding import masked_mean
from spkrec.functional.plda import plda_scores, train_plda
from spkrec.functional.scatter import discriminants
from spkrec.kernels import full_precision, uncompiled
from spkrec.models.base import Model, count_labels
from spkrec.models.scatter import Rows, Share, gather_scatter, require_speakers
from spkrec.models.stages import Driver, plain_loop


class PLDA(Model):
    """The log-likelihood ratio that a test and all of an entry's takes have one speaker.

    A recording is its mean frame, which for a vector is the vector.
    """

    iterations: Count = 10  # of EM at most, on the sums that one pass gathers
    shrinkage: Share | None = None  # of both covariances; None takes more the smaller the background is

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        like = self.read(data[0]).values
        scatter = gather_scatter(data, Rows(self.stream, pooled=True), driver, "PLDA")
        require_speakers(scatter.sums, "PLDA")
        covariances = train_plda(scatter.sums, self.iterations, self.shrinkage)
        ratios, axes = discriminants(covariances.between, covariances.within)
        self.background.set(ratios=ratios.to(like), **scatter.projection(axes, like))

    def _place(self, batch: Batch) -> Tensor:
        """(B, E), on the axes where both covariances are diagonal."""
        frames, lengths, _ = self.read(batch)
        return (masked_mean(frames, lengths) - self.background["mean"]) @ self.background["axes"]

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        ratios = self.background["ratios"]
        counts = ratios.new_zeros(count_labels(data))
        sums = ratios.new_zeros(len(counts), len(ratios))
        for batch in data:
            heard = (self.read(batch).lengths > 0).to(counts)
            counts.index_add_(0, batch.labels, heard)
            sums.index_add_(0, batch.labels, self._place(batch) * heard[:, None])
        self.enrolled.append(means=sums / counts.clamp(min=1)[:, None], counts=counts)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        rows, entries = pairs.unbind(1)
        claimed = entries.bincount(minlength=self.size) > 0  # a trial list claims few of the entries
        pairs = torch.stack([rows, (claimed.cumsum(0) - 1)[entries]], 1)
        means, counts = self.enrolled["means"], self.enrolled["counts"]
        scores = plda_scores(
            self._place(batch), means[claimed], counts[claimed], self.background["ratios"], pairs
        )
        return Scores.of(scores, counts[entries] > 0)

    @uncompiled
    def forward(self, batch: Batch, pairs: Tensor | None = None) -> Scores:
        """All scores are one matrix product, which takes less time than listing their pairs would."""
        if pairs is not None or not self.size:
            return super().forward(batch, pairs)
        means, counts = self.enrolled["means"], self.enrolled["counts"]
        with full_precision(means.device):
            scores = plda_scores(self._place(batch), means, counts, self.background["ratios"])
        return Scores.of(scores, (self.read(batch).lengths > 0)[:, None] & (counts > 0))
