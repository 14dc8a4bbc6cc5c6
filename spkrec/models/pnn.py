"""The probabilistic neural network (Mechhoud 3.4.7.2 and 4.5.3.2)."""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Count, Positive
from spkrec.functional.mixture import Mixture, frame_log_likelihoods
from spkrec.functional.padding import all_pairs, blocks, length_mask, zero_padding
from spkrec.models.base import Model
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.vq import train_codebooks


class PNN(Model):
    """A Gaussian kernel on every stored pattern; each frame votes for the speaker of highest density.

    The score is the share of votes or, with `output="log_posterior"`, the mean log posterior.
    """

    codes: Count | None = 32  # patterns are this many VQ codes; None keeps the raw frames
    max_seconds: Positive | None = None  # of speech per speaker
    spread: Positive = 0.45  # the kernels' width, as a share of the patterns' own spread
    output: Literal["votes", "log_posterior"] = "votes"

    joint: ClassVar[bool] = True

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        if self.max_seconds or not self.codes:
            patterns, counts = self.pool(data, self.max_seconds)
            data = [Batch.of(patterns, counts, stream=self.stream)]
        if self.codes:
            patterns = train_codebooks(data, self.stream, self.codes, driver)
            counts = torch.full((len(patterns),), self.codes, device=patterns.device)
        self.enrolled.append(patterns=patterns, counts=counts)

    def densities(self) -> Mixture:
        """Each entry's density, as a stack of mixtures with one Gaussian on each pattern."""
        patterns, counts = self.enrolled["patterns"], self.enrolled["counts"]
        real = length_mask(counts, patterns.shape[1])
        variances = self.spread**2 * patterns[real].var(0, correction=0) + 1e-8
        return Mixture(real / counts[:, None].to(patterns.dtype), patterns, variances.expand_as(patterns))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        (frames, lengths, _), densities = self.read(batch), self.densities()[None]
        totals = frames.new_zeros(len(frames), self.size, dtype=torch.float64)
        for rows, spans in blocks(len(frames), frames.shape[1], self.size // 8, frames):
            for span in spans:
                block = frames[rows, span]
                sizes = (lengths[rows] - span.start).clamp(0, block.shape[1])
                listed = all_pairs(len(block), 1, block.device)
                logits = frame_log_likelihoods(block, sizes, densities, listed)
                votes = logits == logits.amax(2, keepdim=True)
                outputs = votes.float() if self.output == "votes" else logits.log_softmax(2)
                totals[rows] += zero_padding(outputs, sizes).sum(1, dtype=torch.float64)
        return Scores.of((totals / lengths[:, None])[pairs[:, 0], pairs[:, 1]])
