"""Linear maps learnt from the background's scatter, and length normalisation. They act on each frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Recordings, Stream
from spkrec.component import Count
from spkrec.functional.plda import train_plda
from spkrec.functional.scatter import ClassSums, discriminants, principal_axes, shrink, whitening
from spkrec.models.parts import MORE_THAN_ANY_CORPUS
from spkrec.models.scatter import Rows, Share, gather_scatter, require_speakers
from spkrec.models.stages import Driver, plain_loop
from spkrec.steps.base import Step


class LinearMap(Step):
    """Takes the background's mean off each frame, and projects it. A new one implements `axes`."""

    size: Count | None = None  # the leading axes that it keeps; None keeps all

    def axes(self, sums: ClassSums) -> Tensor:
        """Columns (E, E), the most useful first."""
        raise NotImplementedError

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        like = self.read(data[0]).values
        if self.size and self.size > like.shape[2]:
            self.refuse("size", f"its input has {like.shape[2]} dimensions")
        scatter = gather_scatter(data, Rows(self.stream), driver, type(self).__name__)
        self.background.set(**scatter.projection(self.axes(scatter.sums)[:, : self.size], like))

    def notes(self) -> list[str]:
        if self.size and "axes" in self.background and (kept := self.background["axes"].shape[1]) < self.size:
            return [f"{type(self).__name__} found only {kept} axes, not {self.size}"]
        return []

    def transform(self, stream: Stream) -> Stream:
        return stream.with_values((stream.values - self.background["mean"]) @ self.background["axes"])


class PCA(LinearMap):
    """The axes of greatest variance. It needs no labels."""

    def axes(self, sums: ClassSums) -> Tensor:
        _, axes = principal_axes(sums.total())
        return axes


class LDA(LinearMap):
    """The axes on which speakers differ most, in units of how much each one varies.

    N speakers give N - 1 such axes. Any further ones are those on which a speaker varies least.
    """

    shrinkage: Share | None = None  # of the covariance within speakers; None takes more for less data

    def axes(self, sums: ClassSums) -> Tensor:
        require_speakers(sums, "LDA")
        between = shrink(sums.between(), sums.classes, 0.0)  # the least shrinkage orders the further axes
        _, axes = discriminants(between, shrink(sums.within(), sums.repeats, self.shrinkage))
        return axes


class WCCN(LinearMap):
    """Within-class covariance normalisation: afterwards a speaker varies alike in every direction."""

    shrinkage: Share | None = None  # as in LDA

    def setup(self) -> None:
        super().setup()
        if self.size:
            self.refuse("size", "it keeps every axis; LDA whitens likewise and keeps the best")

    def axes(self, sums: ClassSums) -> Tensor:
        require_speakers(sums, "WCCN")
        return whitening(shrink(sums.within(), sums.repeats, self.shrinkage))


class SpeakerOffset(LinearMap):
    """The direction of the part of each vector that PLDA expects to be the speaker's own.

    Cosines of these are about as accurate as PLDA's scores, and can be fused with other cosines.
    """

    shrinkage: Share | None = None  # as in PLDA
    # For a member of a fusion. If fewer background speakers have two recordings, it would only add noise:
    # every vector is then zero, and the other members decide.
    min_speakers: Count | None = None

    @property
    def left_out(self) -> bool:
        return "axes" in self.background and not self.background["axes"].any()

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        recordings = torch.cat([batch.labels for batch in data]).bincount()  # of each speaker
        if self.min_speakers and (recordings > 1).sum() < self.min_speakers:
            like = self.read(data[0]).values
            self.background.set(mean=like.new_zeros(like.shape[2]), axes=like.new_zeros(like.shape[2], 1))
        else:
            super().fit(data, driver)

    def hold_scale(self) -> None:
        self.min_speakers = MORE_THAN_ANY_CORPUS if self.left_out else None

    def notes(self) -> list[str]:
        if self.left_out:
            needs = f"{self.min_speakers} background speakers with two recordings each"
            return [f"the stream {self.written} is left out of the scores: it needs {needs}"]
        return super().notes()

    def transform(self, stream: Stream) -> Stream:
        return stream.with_values(F.normalize(super().transform(stream).values, dim=2))

    def axes(self, sums: ClassSums) -> Tensor:
        require_speakers(sums, "SpeakerOffset")
        covariances = train_plda(sums, shrinkage=self.shrinkage)
        ratios, axes = discriminants(covariances.between, covariances.within)
        return axes * ratios / (1 + ratios)  # the share of each axis's variance that lies between speakers


class LengthNorm(Step):
    """Each frame at unit length, which makes vectors more nearly Gaussian, as PLDA assumes."""

    def transform(self, stream: Stream) -> Stream:
        return stream.with_values(F.normalize(stream.values, dim=2))
