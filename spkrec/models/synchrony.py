"""Whether the lips follow the sound.

Canonical correlation finds, for each speaker, the few directions of lip motion that the sound around a frame
predicts best. A password adds the motion that its takes showed at each point of its HMM. The score is the
correlation between the motion expected from both and the motion seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings
from spkrec.component import Buffers
from spkrec.functional.motion import opening
from spkrec.functional.padding import chunks, length_mask, masked_mean, take_frames, zero_padding
from spkrec.functional.trajectories import normalize, shifted
from spkrec.models.base import pooled
from spkrec.models.password_levels import Level, relabelled, state_durations
from spkrec.models.stages import Driver, StatisticsStage
from spkrec.models.video_states import has_motion, spanning_pairs

STILL = -1.0  # the lowest correlation, which no threshold lies below
CONTEXT = (-12, -8, -4, 0, 4, 8, 12)  # audio frames
SMOOTHING = 3  # audio frames on each side
DIRECTIONS = 8
TEMPLATE_POINTS = 12
SOUND_RIDGE, MOTION_RIDGE = 0.05, 0.1  # shares of the mean variance
PRIOR_FRAMES = 5000  # how many of a speaker's own frames the background counts as


class Signals(NamedTuple):
    """Sound and motion at the audio's frames, with each recording's mean removed. Zero without video."""

    sound: Tensor  # (B, T, F)
    motion: Tensor  # (B, T, M), of unit power
    lengths: Tensor  # (B,)
    activity: Tensor  # (B,), how fast the lips part and close on average, in the units of the passage vectors


class Covariances(StatisticsStage):
    """One pass that gathers the joint moments of sound and motion, for each label of the data."""

    name = "synchrony"
    steps = 1

    def __init__(self, signals: Callable[[Batch], Signals], count: int) -> None:
        self.signals, self.count = signals, count

    def gather(self, batch: Batch) -> Tensor:
        sound, motion, lengths, _ = self.signals(batch)
        joint = torch.cat([sound, motion, length_mask(lengths, sound.shape[1])[..., None]], 2)
        moments = joint.new_zeros(self.count, joint.shape[2], joint.shape[2], dtype=torch.float64)
        return moments.index_add_(0, batch.labels, (joint.mT @ joint).double())

    def update(self, statistics: Tensor) -> dict[str, Tensor]:
        self.sums, self.frames, self.done = statistics[:, :-1, :-1], statistics[:, -1:, -1:], True
        return {"frames": self.frames.sum()}

    def result(self, prior: Tensor | None = None) -> Tensor:
        """Covariances (count, F + M, F + M), leaning on the background's if there is one."""
        if prior is None:
            return self.sums / self.frames.clamp(min=1)
        return (self.sums + PRIOR_FRAMES * prior) / (self.frames + PRIOR_FRAMES)


def canonical_maps(covariances: Tensor, motion_size: int) -> tuple[Tensor, Tensor]:
    """Maps of sound (..., F, K) and motion (..., M, K) onto canonical pairs, weighted by correlation."""

    def whitener(covariance: Tensor, ridge: float) -> Tensor:
        identity = torch.eye(covariance.shape[-1]).to(covariance)
        level = covariance.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
        factor = torch.linalg.cholesky(covariance + (ridge * level + 1e-12) * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).mT

    split = covariances.shape[-1] - motion_size
    sound = whitener(covariances[..., :split, :split], SOUND_RIDGE)
    motion = whitener(covariances[..., split:, split:], MOTION_RIDGE)
    left, correlations, right = torch.linalg.svd(
        sound.mT @ covariances[..., :split, split:] @ motion, full_matrices=False
    )
    weights = correlations[..., None, :DIRECTIONS]
    return sound @ left[..., :DIRECTIONS] * weights, motion @ right.mT[..., :DIRECTIONS] * weights


def template_weights(paths: Tensor, states: int) -> Tensor:
    """(B, T, TEMPLATE_POINTS): how near each frame of paths (B, T) is to evenly spaced points of the HMM."""
    durations, state = state_durations(paths, states), paths.clamp(min=0)
    entered = (durations.cumsum(1) - durations).gather(1, state)
    spent = torch.arange(paths.shape[1], device=paths.device) - entered
    progress = (state + (spent + 0.5) / durations.gather(1, state).clamp(min=1)) / states
    gaps = progress[..., None] * TEMPLATE_POINTS - (torch.arange(TEMPLATE_POINTS, device=paths.device) + 0.5)
    return (-gaps.square() / 0.8).softmax(2) * (paths >= 0)[..., None]


@dataclass(frozen=True)
class Synchrony:
    """The synchrony part of a password model, which owns the tensors that these methods return and read."""

    audio: str
    video: str
    values: int  # how many of the leading values of an audio frame are used
    states: int
    min_motion: float

    def signals(self, batch: Batch) -> Signals:
        audio, video = batch.streams[self.audio], batch.streams[self.video]
        lengths = audio.lengths * (video.lengths > 0)
        sound = torch.cat([shifted(audio.values[..., : self.values], lengths, step) for step in CONTEXT], 2)
        pairs, filmed = spanning_pairs(video, audio.times)
        motion = take_frames(video.values, pairs).to(sound) * filmed[..., None]

        def centred(frames: Tensor) -> Tensor:
            return zero_padding(normalize(frames, lengths, False), lengths)

        def smoothed(frames: Tensor) -> Tensor:
            return centred(F.avg_pool1d(zero_padding(frames, lengths).mT, 2 * SMOOTHING + 1, 1, SMOOTHING).mT)

        activity = masked_mean(smoothed(opening(motion)[..., None])[..., 0].abs(), lengths)
        # The square root of each vector's size keeps a few large movements from deciding the score.
        motion = smoothed(motion * (motion.square().mean(2, keepdim=True) + 1e-12).pow(-0.25))
        motion = motion * (masked_mean(motion.square(), lengths).mean(1) + 1e-12).rsqrt()[:, None, None]
        return Signals(centred(sound), motion, lengths, activity)

    def fit_background(self, data: Recordings, driver: Driver) -> Level:
        stage = Covariances(self.signals, 1)
        driver(stage, pooled(data))
        return {"sync_covariance": stage.result()[0].to(data[0].streams[self.audio].values)}

    def enroll(
        self,
        background: Buffers,
        data: Recordings,
        owners: Tensor,
        groups: list[Batch],
        paths: list[Tensor],
        driver: Driver,
    ) -> tuple[Level, Level]:
        """Rows for the speakers and the entries, from each label's speaker and aligned `whole_entries`."""
        count, like = int(owners.max()) + 1, groups[0].streams[self.audio].values
        sizes = [int(batch.labels.max()) + 1 for batch in groups]
        seen = [batch.labels[has_motion(batch, self.video)] for batch in groups]
        filmed = torch.cat([labels.bincount(minlength=n) > 0 for labels, n in zip(seen, sizes, strict=True)])
        if filmed.any():
            stage = Covariances(self.signals, count)
            driver(stage, relabelled(data, owners))
            covariances = stage.result(background.tensors().get("sync_covariance"))
            maps = canonical_maps(covariances, groups[0].streams[self.video].values.shape[2])
            sound, motion = (part.to(like) for part in maps)
            templates = torch.cat(list(map(self._templates, groups, paths, motion[owners].split(sizes))))
        else:  # empty rows, which are padded if a later enrolment has video
            sound, motion, templates = (like.new_zeros(rows, 0, 0) for rows in (count, count, len(owners)))
        speakers = {"sync_sound": sound, "sync_motion": motion}
        return speakers, {"sync_template": templates, "sync_filmed": filmed}

    def _templates(self, batch: Batch, paths: Tensor, maps: Tensor) -> Tensor:
        """(E, TEMPLATE_POINTS, K): the mean motion along each entry's HMM, under its map (E, M, K)."""
        signals = self.signals(batch)
        weights = zero_padding(template_weights(paths, self.states), signals.lengths).to(maps).mT
        sums = weights @ F.pad(signals.motion @ maps[batch.labels], (0, 1), value=1.0)
        sums = sums.new_zeros(len(maps), *sums.shape[1:]).index_add_(0, batch.labels, sums)
        return sums[..., :-1] / (sums[..., -1:] + 1)

    def scores(
        self, speakers: Buffers, enrolled: Buffers, batch: Batch, pairs: Tensor, paths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Scores (P,) of pairs (P, 2) aligned as paths (P, T), and whether each has the video it needs."""
        needed, given = enrolled["sync_filmed"][pairs[:, 1]], has_motion(batch, self.video)[pairs[:, 0]]
        scores, trials = torch.where(needed, STILL, torch.nan).double(), (needed & given).nonzero()[:, 0]
        if len(trials):
            sound, motion, _, activity = self.signals(batch)
            sound, motion = sound.to(enrolled["sync_template"]), motion.to(enrolled["sync_template"])
            trials = trials[activity[pairs[trials, 0]] >= self.min_motion]
            for part in chunks(len(trials), sound.shape[1:].numel(), sound):
                rows, entries = pairs[trials[part]].unbind(1)
                owners = enrolled["speaker"][entries]
                weights = template_weights(paths[trials[part]], self.states)
                expected = sound[rows] @ speakers["sync_sound"][owners]
                expected = expected + weights.to(sound) @ enrolled["sync_template"][entries]
                seen = motion[rows] @ speakers["sync_motion"][owners]
                scores[trials[part]] = F.cosine_similarity(expected.flatten(1), seen.flatten(1)).double()
        return scores, given | ~needed
