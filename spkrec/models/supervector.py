"""GMM supervectors whose components follow the sounds, and not the voices."""

from dataclasses import replace
from typing import Annotated, ClassVar

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Scores
from spkrec.component import Count, Positive
from spkrec.functional.em import maximize
from spkrec.functional.mixture import Mixture, Statistics
from spkrec.models.mixtures import (
    pooled_statistics,
    recording_statistics,
    store_mixture,
    train_mixtures,
)
from spkrec.models.stages import Driver, plain_loop
from spkrec.models.ubm import UBMModel

SHRINKAGE = 100.0  # each covariance counts the pooled one as this many frames


class Supervector(UBMModel):
    """Cosine scoring of MAP offsets, each whitened by its component's full covariance.

    A UBM of all cepstra divides frames by voice as much as by sound, so two takes may share few components.
    Here the first cepstra alone, which mostly tell sounds apart, assign the frames; all of them are compared.
    """

    relevance: Positive = 4.0
    coarse: Count = 10  # the leading coefficients that assign frames, with their deltas
    deltas: Annotated[int, msgspec.Meta(ge=0, le=2)] = 0  # as in the front end
    temperature: Positive = 1.3  # above 1, a frame is shared among more components

    background_settings: ClassVar[tuple[str, ...]] = (
        *UBMModel.background_settings,
        *("coarse", "deltas", "temperature"),
    )
    changes_features: ClassVar[bool] = True

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        ubm = self._train_assignment(data, driver)
        full = replace(ubm, variances=ubm.variances.diag_embed())
        statistics = pooled_statistics(data, self.stream, full)
        own, pooled = (maximize(statistics, full, shared=shared) for shared in (False, True))
        trust = (statistics.counts / (statistics.counts + SHRINKAGE))[:, None, None]
        covariances = torch.lerp(pooled.variances.double(), own.variances.double(), trust)
        store_mixture(self.background, ubm)
        self.background.set(
            centres=own.means, whitening=torch.linalg.cholesky(covariances).inverse().to(own.means)
        )

    def _train_assignment(self, data: Recordings, driver: Driver) -> Mixture:
        """A mixture of whole frames whose components differ only in the coarse coefficients."""
        overall = train_mixtures(data, self.stream, 1, 1, plain_loop)
        places = torch.arange(overall.means.shape[1], device=overall.means.device)
        if len(places) % (self.deltas + 1):
            self.refuse("deltas", f"frames of {len(places)} values cannot have that many")
        coarse = places.view(self.deltas + 1, -1)[:, : self.coarse].flatten()

        def coarsen(batch: Batch) -> Batch:
            stream = self.read(batch)
            return replace(batch, streams={self.stream: stream._replace(values=stream.values[..., coarse])})

        sounds = train_mixtures(
            Mapped(data, coarsen).kept_if_small(), self.stream, self.components, self.iterations, driver
        )
        # A Gaussian to the power 1 / T is one of T times the variance, up to a factor that the weight takes.
        power = 1 / self.temperature
        weights = (power * sounds.weights.log() + (1 - power) / 2 * sounds.variances.log().sum(1)).softmax(0)
        means, variances = (part.repeat(self.components, 1) for part in (overall.means, overall.variances))
        means[:, coarse], variances[:, coarse] = sounds.means, sounds.variances / power
        return Mixture(weights, means, variances)

    def supervectors(self, statistics: Statistics) -> Tensor:
        """Statistics (N,) -> unit vectors (N, K D)."""
        counts, whitening = statistics.counts[..., None], self.background["whitening"]
        offsets = (statistics.sums - counts * self.background["centres"]) / (counts + self.relevance)
        return F.normalize(torch.einsum("kij,nkj->nki", whitening, offsets.to(whitening)).flatten(1))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        self.enrolled.append(supervectors=self.supervectors(self.statistics(data)))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        tests = self.supervectors(recording_statistics(batch, self.stream, self.ubm))
        entries, columns = pairs[:, 1].unique(return_inverse=True)
        return Scores.of((tests @ self.enrolled["supervectors"][entries].T)[pairs[:, 0], columns])
