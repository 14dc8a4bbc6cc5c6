"""Lip motion resampled to the audio's frames, and the directions in which lips and sound move together."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Stream
from spkrec.functional.motion import COLUMNS, ROWS, opening
from spkrec.functional.padding import chunks, length_mask, masked_mean, take_frames, zero_padding
from spkrec.functional.trajectories import normalize, shifted
from spkrec.models.stages import StatisticsStage
from spkrec.models.video_states import spanning_pairs

SOUND_CONTEXT = (-12, -8, -4, 0, 4, 8, 12)  # offsets of the audio frames that predict the lips
SMOOTHING = 3  # audio frames on each side
SOUND_RIDGE = 0.05  # the share of the sound's mean variance that is added to each of its variances
PRIOR_FRAMES = 5000  # how many of a speaker's own frames the background counts as


class Lips(NamedTuple):
    """The video's values at the audio's frames. Zero without video."""

    values: Tensor  # (B, T, M): motion and then any shape, each less its mean and of unit power
    lengths: Tensor  # (B,)
    filmed: Tensor  # (B, T): whether a pair of images spans the frame
    activity: Tensor  # (B,), how fast the lips part and close on average, in the units of the passage vectors

    @classmethod
    def of(cls, audio: Stream, video: Stream) -> "Lips":
        lengths = audio.lengths * (video.lengths > 0)
        pairs, filmed = spanning_pairs(video, audio.times)
        values = take_frames(video.values, pairs).to(audio.values) * filmed[..., None]
        parts = values.split(2 * ROWS * COLUMNS, 2)  # the motion, then the shape if the stream has one

        def smoothed(frames: Tensor) -> Tensor:
            """A moving average, less the recording's mean."""
            by_columns = zero_padding(frames, lengths).mT
            averaged = F.avg_pool1d(by_columns, 2 * SMOOTHING + 1, stride=1, padding=SMOOTHING)
            return centred(averaged.mT, lengths)

        def levelled(frames: Tensor) -> Tensor:
            """Smoothed, and scaled to unit power."""
            # Each vector shrinks to the square root of its size, so a few large movements do not dominate.
            frames = smoothed(frames * (frames.square().mean(2, keepdim=True) + 1e-12).pow(-0.25))
            return frames * (masked_mean(frames.square(), lengths).mean(1) + 1e-12).rsqrt()[:, None, None]

        activity = masked_mean(smoothed(opening(parts[0])[..., None])[..., 0].abs(), lengths)
        filmed = filmed & length_mask(lengths, filmed.shape[1])
        return cls(torch.cat([levelled(part) for part in parts], 2), lengths, filmed, activity)


def centred(frames: Tensor, lengths: Tensor) -> Tensor:
    return zero_padding(normalize(frames, lengths, variance=False), lengths)


def with_context(frames: Tensor, lengths: Tensor, steps: Iterable[int]) -> Tensor:
    """(B, T, steps * D): for each of frames (B, T, D), those that lie these steps away, side by side."""
    return zero_padding(torch.cat([shifted(frames, lengths, step) for step in steps], 2), lengths)


def sound_around(audio: Stream, values: int, lengths: Tensor) -> Tensor:
    """(B, T, F): the leading `values` of the frames within 120 ms of each, less their mean."""
    return centred(with_context(audio.values[..., :values], lengths, SOUND_CONTEXT), lengths)


class Covariances(StatisticsStage):
    """One pass that gathers the joint moments of sound and lips, for each label of the data."""

    name = "synchrony"
    steps = 1

    def __init__(self, signals: Callable[[Batch], tuple[Tensor, Tensor, Tensor]], count: int) -> None:
        """`signals` gives sound (B, T, F), lips (B, T, M) and their lengths (B,)."""
        self.signals, self.count = signals, count

    def gather(self, batch: Batch) -> Tensor:
        """(count, F + M + 1, F + M + 1): summed outer products, with an appended 1 that counts frames."""
        sound, lips, lengths = self.signals(batch)
        joint = torch.cat([sound, lips, length_mask(lengths, sound.shape[1])[..., None]], 2)
        moments = joint.new_zeros(self.count, joint.shape[2], joint.shape[2], dtype=torch.float64)
        for rows in chunks(len(joint), moments[0].numel(), joint, scale=4):
            moments.index_add_(0, batch.labels[rows], (joint[rows].mT @ joint[rows]).double())
        return moments

    def update(self, statistics: Tensor) -> dict[str, Tensor]:
        self.sums, self.frames, self.done = statistics[:, :-1, :-1], statistics[:, -1:, -1:], True
        return {"frames": self.frames.sum()}

    def result(self, prior: Tensor | None = None) -> Tensor:
        """Covariances (count, F + M, F + M). A `prior` from the background counts as PRIOR_FRAMES frames."""
        if prior is None:
            return self.sums / self.frames.clamp(min=1)
        return (self.sums + PRIOR_FRAMES * prior) / (self.frames + PRIOR_FRAMES)


def canonical_maps(covariances: Tensor, size: int, directions: int, ridge: float) -> tuple[Tensor, Tensor]:
    """Canonical correlation analysis of joint covariances (..., F + size, F + size), sound first.

    Returns maps of the sound (..., F, K) and of the lips (..., size, K) onto the K = `directions` best
    correlated pairs, each scaled by its correlation. `ridge` is the share of the lips' mean variance that is
    added to each of their variances.
    """

    def whitener(covariance: Tensor, share: float) -> Tensor:
        identity = torch.eye(covariance.shape[-1]).to(covariance)
        level = covariance.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
        factor = torch.linalg.cholesky(covariance + (share * level + 1e-12) * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).mT

    split = covariances.shape[-1] - size
    sound = whitener(covariances[..., :split, :split], SOUND_RIDGE)
    lips = whitener(covariances[..., split:, split:], ridge)
    left, correlations, right = torch.linalg.svd(
        sound.mT @ covariances[..., :split, split:] @ lips, full_matrices=False
    )
    weights = correlations[..., None, :directions]
    return sound @ left[..., :directions] * weights, lips @ right.mT[..., :directions] * weights
