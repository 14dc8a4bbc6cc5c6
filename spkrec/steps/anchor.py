"""The relative approach (Mechhoud 3.3): a speaker is described by comparison with reference speakers."""

from dataclasses import replace
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Mapped, Recordings
from spkrec.component import Count, Positive
from spkrec.errors import InputError
from spkrec.functional.adaptation import linear_scores, map_adapt
from spkrec.functional.mixture import Statistics
from spkrec.models.base import label_speakers
from spkrec.models.mixtures import label_statistics, store_mixture, train_mixtures
from spkrec.models.stages import Driver, plain_loop
from spkrec.steps.statistics import StatisticsVectors


class Anchor(StatisticsVectors):
    """Unit vectors of coordinates in a space made from the background's speakers.

    With `space="anchors"` the coordinates are scores against each reference speaker. With "eigenvoices"
    they weigh the principal directions of the references' means. Both are centred and decorrelated.
    """

    components: Count = 64
    relevance: Positive = 16.0
    space: Literal["anchors", "eigenvoices"] = "anchors"
    references: Count = 256  # background speakers used, at most
    dimensions: Count = 100  # kept, at most

    background_holds_speakers: ClassVar[bool] = True

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        people = label_speakers(data).unique()
        if len(people) < 3:
            raise InputError("the anchor model needs at least 3 speakers to place others among")
        by_speaker = Mapped(data, lambda b: replace(b, labels=torch.searchsorted(people, b.speakers)))
        ubm = train_mixtures(data, self.stream, self.components, self.iterations, driver)
        store_mixture(self.background, ubm)
        statistics = label_statistics(by_speaker, self.stream, ubm, len(people))[: self.references]
        means = map_adapt(ubm, statistics, self.relevance).means
        count = min(self.dimensions, len(means) - 1)
        if self.space == "anchors":
            self.background.set(anchors=means)
        else:
            # On this scale, the distance between two sets of means bounds their mixtures' divergence.
            scale = (ubm.weights[:, None] / ubm.variances).sqrt()
            offsets = ((means - ubm.means) * scale).flatten(1)
            _, strengths, directions = torch.linalg.svd(offsets / len(means) ** 0.5, full_matrices=False)
            voices = (strengths[:, None] * directions)[:count]
            self.background.set(voices=voices.unflatten(1, scale.shape) / scale)
        places = self.raw_coordinates(statistics)
        _, spreads, axes = torch.linalg.svd(places - places.mean(0), full_matrices=False)
        # Adding the median keeps the weak axes, which are mostly noise, from being magnified.
        whitening = axes[:count].T / (spreads[:count] + spreads[:count].median())
        self.background.set(centre=places.mean(0).to(means), whitening=whitening.to(means))

    def raw_coordinates(self, statistics: Statistics) -> Tensor:
        """Statistics (N,) -> (N, R): a score per anchor or a weight per eigenvoice, before whitening."""
        ubm = self.ubm
        if self.space == "anchors":
            return linear_scores(ubm, self.background["anchors"], statistics)
        voices = self.background["voices"].double()  # (R, K, D)
        weighted = voices / ubm.variances
        overlap = statistics.counts @ torch.einsum("rkd,skd->krs", weighted, voices).flatten(1)
        precision = overlap.unflatten(1, (len(voices), -1)) + torch.eye(len(voices)).to(overlap)
        residuals = statistics.sums - statistics.counts[..., None] * ubm.means
        projected = residuals.flatten(1) @ weighted.flatten(1).T
        return torch.linalg.solve(precision, projected[..., None])[..., 0]

    def vectors(self, statistics: Statistics) -> Tensor:
        centred = self.raw_coordinates(statistics).to(self.background["centre"]) - self.background["centre"]
        return F.normalize(centred @ self.background["whitening"])
