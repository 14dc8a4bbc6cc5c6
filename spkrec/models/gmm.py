"""Gaussian mixtures: as a layer for any network, and as one model per speaker (Mechhoud 3.2.2)."""

import torch
from torch import Tensor, nn

from spkrec.batch import Batch, Recordings, Scores
from spkrec.component import Count, Fraction
from spkrec.functional.adaptation import map_adapt
from spkrec.functional.em import maximize
from spkrec.functional.mixture import (
    Mixture,
    Statistics,
    frame_log_likelihoods,
    gather_statistics,
    mean_log_likelihoods,
)
from spkrec.functional.padding import full_lengths
from spkrec.kernels import uncompiled
from spkrec.models.base import Model, count_labels
from spkrec.models.mixtures import Covariance, load_mixture, train_mixtures
from spkrec.models.stages import Driver, plain_loop


class GMM(nn.Module):
    """One mixture: weights (K,), means (K, D), and variances (K, D) or covariances (K, D, D).

    Gradients reach the frames and whatever the three tensors came from. An `nn.Parameter` among them
    becomes a parameter of this module.

    >>> gmm = GMM(torch.ones(1), torch.zeros(1, 2), torch.ones(1, 2))
    >>> gmm.log_prob(torch.zeros(1, 2))
    tensor([-1.8379])
    """

    weights: Tensor
    means: Tensor
    variances: Tensor

    def __init__(self, weights: Tensor, means: Tensor, variances: Tensor) -> None:
        super().__init__()
        shapes = means.shape, means.shape + means.shape[1:]
        if means.ndim != 2 or weights.shape != means.shape[:1] or variances.shape not in shapes:
            raise ValueError("expected weights (K,), means (K, D), and variances (K, D) or (K, D, D)")
        for name, tensor in {"weights": weights, "means": means, "variances": variances}.items():
            if isinstance(tensor, nn.Parameter):
                self.register_parameter(name, tensor)
            else:
                self.register_buffer(name, tensor)

    @classmethod
    def fit(
        cls,
        x: Tensor,
        components: int,
        iterations: int = 10,
        covariance: Covariance = "diagonal",
        variance_floor: float = 1e-3,
    ) -> "GMM":
        """Train on frames (T, D) by splitting and EM."""
        data = [Batch.of(x[None], full_lengths(x[None]))]
        mixture = train_mixtures(
            data, "audio", components, iterations, plain_loop, None, covariance, variance_floor
        )
        return cls(**vars(mixture))

    @property
    def mixture(self) -> Mixture:
        return Mixture(self.weights, self.means, self.variances)

    @uncompiled
    def log_prob(self, x: Tensor) -> Tensor:
        """The log density (...) of frames (..., D)."""
        frames = x.reshape(1, -1, x.shape[-1])
        pair = torch.zeros(1, 2, dtype=torch.long, device=x.device)
        values = frame_log_likelihoods(frames, full_lengths(frames), self.mixture[None, None], pair)
        return values.view(x.shape[:-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.log_prob(x)

    def statistics(self, x: Tensor) -> Statistics:
        """The E step on frames (T, D). Statistics of several chunks add up with `+`."""
        lengths = full_lengths(x[None])
        return gather_statistics(x[None], lengths, self.mixture, torch.zeros_like(lengths), 1)[0]

    def maximize(self, statistics: Statistics, variance_floor: float = 1e-3, shared: bool = False) -> "GMM":
        """The M step, as a new mixture."""
        return GMM(**vars(maximize(statistics, self.mixture, variance_floor, shared)))

    def adapt(self, statistics: Statistics, relevance: float = 16.0) -> "GMM":
        """The mixture with MAP-adapted means."""
        return GMM(**vars(map_adapt(self.mixture, statistics, relevance)))


class SpeakerGMM(Model):
    """A mixture per speaker, all trained at once. The score is the mean log-likelihood (eq. 3.10)."""

    components: Count = 16
    covariance: Covariance = "diagonal"
    iterations: Count = 10  # of EM, once the mixture has all its components
    variance_floor: Fraction = 0.01  # of the speaker's overall variance

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        settings = count_labels(data), self.covariance, self.variance_floor
        mixtures = train_mixtures(data, self.stream, self.components, self.iterations, driver, *settings)
        self.enrolled.append(**vars(mixtures))

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        frames, lengths, _ = self.read(batch)
        return Scores.of(mean_log_likelihoods(frames, lengths, load_mixture(self.enrolled), pairs))
