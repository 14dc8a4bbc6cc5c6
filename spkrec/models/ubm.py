"""The universal background model, and speakers adapted from it (Larcher's first two levels)."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import AfterTraining, Count, Positive
from spkrec.functional.adaptation import LinearTransform, apply_mllr, liamap, linear_scores, map_adapt, mllr
from spkrec.functional.mixture import (
    Mixture,
    Statistics,
    likeliest_components,
    mean_log_likelihoods,
    selected_log_likelihoods,
)
from spkrec.functional.padding import chunks
from spkrec.models.base import Model, count_labels
from spkrec.models.mixtures import (
    label_statistics,
    load_mixture,
    pooled_statistics,
    recording_statistics,
    store_mixture,
    train_mixtures,
)
from spkrec.models.stages import Driver, plain_loop


class UBMModel(Model):
    """A model whose background is a diagonal mixture of all speech."""

    components: Count = 256
    iterations: Count = 10  # of EM, once the mixture has all its components
    relevance: AfterTraining[Positive] = 16.0  # frames per component at which data and prior weigh the same

    @property
    def ubm(self) -> Mixture:
        return load_mixture(self.background)

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        ubm = train_mixtures(data, self.stream, self.components, self.iterations, driver)
        store_mixture(self.background, ubm)

    def statistics(self, data: Recordings) -> Statistics:
        """Each label's statistics under the UBM."""
        return label_statistics(data, self.stream, self.ubm, count_labels(data))


class GMMUBM(UBMModel):
    """Speakers stored as changes to the UBM. The score is the log-likelihood ratio per frame."""

    adaptation: AfterTraining[Literal["map", "mllr", "liamap"]] = "map"
    map_variances: AfterTraining[bool] = False
    map_weights: AfterTraining[bool] = False
    scoring: AfterTraining[Literal["top", "exact", "linear"]] = "top"
    top: AfterTraining[Count] = 5  # components scored per frame

    def setup(self) -> None:
        super().setup()
        beyond_means = self.map_variances or self.map_weights
        if self.adaptation != "map" and beyond_means:
            self.refuse("adaptation", "map_variances and map_weights need adaptation=map")
        if self.scoring == "linear" and (self.adaptation == "liamap" or beyond_means):
            self.refuse("scoring", "linear scoring sees only the means; use MAP of the means, or MLLR")

    def adapt_environment(self, data: Recordings) -> None:
        statistics = pooled_statistics(data, self.stream, self.ubm)
        store_mixture(self.background, map_adapt(self.ubm, statistics, self.relevance, variances=True))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        ubm, statistics = self.ubm, self.statistics(data)
        if self.adaptation == "liamap":
            self.enrolled.append(**vars(liamap(ubm, statistics, self.relevance)))
        elif self.adaptation == "mllr":
            self.enrolled.append(maps=mllr(ubm, statistics, self.relevance))
        else:
            adapted = map_adapt(ubm, statistics, self.relevance, self.map_variances, self.map_weights)
            self.enrolled.append(offsets=adapted.means - ubm.means)
            if self.map_variances:
                self.enrolled.append(variance_ratios=adapted.variances / ubm.variances)
            if self.map_weights:
                self.enrolled.append(weight_ratios=adapted.weights / ubm.weights)

    def speaker_mixtures(self, entries: Tensor) -> Mixture:
        """The mixtures of entries (E,), rebuilt from the UBM and their stored changes."""
        ubm, stored = self.ubm, {name: rows[entries] for name, rows in self.enrolled.tensors().items()}
        if self.adaptation == "liamap":
            return LinearTransform(**stored)(ubm)
        if self.adaptation == "mllr":
            return apply_mllr(ubm, stored["maps"])
        means = ubm.means + stored["offsets"]
        weights = F.normalize(ubm.weights * stored.get("weight_ratios", 1), p=1, dim=-1)
        variances = ubm.variances * stored.get("variance_ratios", 1)
        return Mixture(weights.expand(means.shape[:2]), means, variances.expand_as(means))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        (frames, lengths, _), ubm = self.read(batch), self.ubm
        entries, models = pairs[:, 1].unique(return_inverse=True)
        if self.scoring == "linear":
            statistics = recording_statistics(self.read(batch), ubm)
            scores = linear_scores(ubm, self.speaker_mixtures(entries).means, statistics)
            return Scores.of(scores[pairs[:, 0], models])
        selection = likeliest_components(frames, lengths, ubm, self.top) if self.scoring == "top" else None

        def likelihoods(mixtures: Mixture, recordings: Tensor, chosen: Tensor) -> Tensor:
            listed = torch.stack([recordings, chosen], 1)
            if selection is None:
                return mean_log_likelihoods(frames, lengths, mixtures, listed)
            return selected_log_likelihoods(frames, lengths, mixtures, listed, selection, ubm.centre())

        rows = torch.arange(len(frames), device=frames.device)
        ratios = -likelihoods(ubm[None], rows, torch.zeros_like(rows))[pairs[:, 0]]
        for part in chunks(len(entries), ubm.means.numel(), frames):
            inside = ((models >= part.start) & (models < part.stop)).nonzero()[:, 0]
            mixtures = self.speaker_mixtures(entries[part])
            ratios[inside] += likelihoods(mixtures, pairs[inside, 0], models[inside] - part.start)
        return Scores.of(ratios)
