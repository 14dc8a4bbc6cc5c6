"""GMM supervectors whose components follow the sounds, and not the voices."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Columns, Mapped, Recordings
from spkrec.component import AfterTraining, Count, Positive
from spkrec.functional.em import maximize
from spkrec.functional.mixture import Mixture, Statistics
from spkrec.models.mixtures import pooled_statistics, store_mixture, train_mixtures
from spkrec.models.stages import Driver, plain_loop
from spkrec.steps.statistics import StatisticsVectors

SHRINKAGE = 100.0  # each covariance counts the pooled one as this many frames


class Supervector(StatisticsVectors):
    """Unit vectors of MAP offsets, each whitened by its component's full covariance.

    A UBM of all cepstra divides frames by voice as much as by sound, so two takes may share few components.
    Here the first cepstra alone, which mostly tell sounds apart, assign the frames; all of them are compared.
    """

    relevance: AfterTraining[Positive] = 4.0
    coarse: Count = 10  # the leading coefficients that assign frames, with their deltas
    temperature: Positive = 1.3  # above 1, a frame is shared among more components

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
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
        deltas = data[0].columns.get(self.stream, Columns()).deltas
        coarse = places.view(deltas + 1, -1)[:, : self.coarse].flatten()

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

    def vectors(self, statistics: Statistics) -> Tensor:
        counts, whitening = statistics.counts[..., None], self.background["whitening"]
        offsets = (statistics.sums - counts * self.background["centres"]) / (counts + self.relevance)
        return F.normalize(torch.einsum("kij,nkj->nki", whitening, offsets.to(whitening)).flatten(1))
