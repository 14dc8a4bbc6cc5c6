"""Transition tables of each password's own, which say what the lips do in each of its states.

By Bayes' rule, the arc from i to j under video state v is a(i, j) p(v | j) / p(v). A password stores the log
of that ratio. Rows are not normalised again, which would cancel the evidence that the picture fits the state.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.functional.decoding import path_occupancy
from spkrec.models.base import pooled
from spkrec.models.lips import Covariances, Lips, canonical_maps, sound_around, with_context
from spkrec.models.password_levels import Level
from spkrec.models.stages import Driver
from spkrec.models.video_states import has_motion
from spkrec.models.vq import train_codebooks

CONTEXT = (-8, 0, 8)  # offsets, in audio frames, of the lips that make up a video state
DIRECTIONS = 12  # that the lips are projected onto
RIDGE = 0.5  # see `canonical_maps`
SOFTNESS = 2.0  # frames are shared among video states by Gaussians of this many times the cells' variance
RELEVANCE = 5.0  # how many frames p(v) counts as, in each state of a password


@dataclass(frozen=True)
class OwnTables:
    """The maths of own tables. It stores nothing: the password model keeps what these methods return."""

    audio: str  # the names of two streams
    video: str
    background: Level  # holds what `fit` returned

    def _lips_in_context(self, batch: Batch) -> tuple[Tensor, Lips]:
        """The lips at each audio frame and around it, side by side (B, T, M), and the lips alone."""
        lips = Lips.of(batch.streams[self.audio], batch.streams[self.video])
        return with_context(lips.values, lips.lengths, CONTEXT), lips

    def _distances(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Squared distances (B, T, V) to the video states, and which frames have video (B, T)."""
        (seen, lips), centres = self._lips_in_context(batch), self.background["video_centres"]
        points = seen.to(centres) @ self.background["video_directions"]
        squares = points.square().sum(2, keepdim=True) + centres.square().sum(1)
        return squares - 2 * points @ centres.T, lips.filmed

    def _soft_states(self, batch: Batch) -> Tensor:
        """(B, T, V): each frame's share in each video state; zero without video."""
        distances, filmed = self._distances(batch)
        return (-distances / (2 * self.background["video_variance"])).softmax(2) * filmed[..., None]

    def fit(self, data: Recordings, sound_values: int, count: int, driver: Driver) -> Level:
        """The background's tensors: `count` video states, on the lip directions that sound predicts best."""
        like = data[0].streams[self.audio].values

        def signals(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
            seen, lips = self._lips_in_context(batch)
            return sound_around(batch.streams[self.audio], sound_values, lips.lengths), seen, lips.lengths

        stage = Covariances(signals, 1)
        driver(stage, pooled(data))
        size = len(CONTEXT) * data[0].streams[self.video].values.shape[2]
        _, directions = canonical_maps(stage.result()[0], size, DIRECTIONS, RIDGE)
        directions = directions.to(like)

        def projected(batch: Batch) -> Batch:
            seen, lips = self._lips_in_context(batch)
            points = Stream(seen.to(like) @ directions, lips.lengths, batch.streams[self.audio].times)
            return replace(batch, streams={self.video: points.keep_frames(lips.filmed)})

        centres = train_codebooks([projected(batch) for batch in pooled(data)], self.video, count, driver)[0]
        learnt = {"video_directions": directions, "video_centres": centres}
        states = replace(self, background=learnt)
        nearest = torch.cat([distances.amin(2)[filmed] for distances, filmed in map(states._distances, data)])
        learnt["video_variance"] = SOFTNESS * nearest.mean() / centres.shape[1] + 1e-4
        frames = torch.stack([states._soft_states(batch).sum((0, 1)) for batch in data]).sum(0)
        return learnt | {"video_prior": F.normalize(frames + 1, p=1, dim=0)}

    def conditions(self, batch: Batch) -> Tensor:
        """(B, T): each audio frame's nearest video state, counting from 1; 0 where there is no video."""
        distances, filmed = self._distances(batch)
        return (distances.argmin(2) + 1) * filmed

    def ratios(self, batch: Batch, paths: Tensor, states: int) -> Tensor:
        """(E, V, states): log p(v | j) / p(v) for each label of a batch aligned as paths (B, T).

        They are all zero for a label without video.
        """
        prior = self.background["video_prior"][:, None]
        counts = prior.new_zeros(int(batch.labels.max()) + 1, len(prior), states)
        if has_motion(batch, self.video).any():
            occupied = path_occupancy(paths, states).to(prior)
            counts.index_add_(0, batch.labels, self._soft_states(batch).mT @ occupied)
        return ((counts / prior + RELEVANCE) / (counts.sum(1, keepdim=True) + RELEVANCE)).log()


def stack_tables(
    static: Tensor, ratios: Tensor, conditions: Tensor, entries: Tensor
) -> tuple[Tensor, Tensor]:
    """The tables of several entries as one stack for the decoder, and the conditions (P, T) that index it.

    Each entry has the static table (S, S), and then one for each row of its ratios (E, V, S). `entries` (P,)
    says whose tables each sequence of conditions is to use.
    """
    tables = static + F.pad(ratios, (0, 0, 1, 0))[:, :, None]
    return tables.flatten(0, 1), conditions + tables.shape[1] * entries[:, None]
