"""Whether the lips follow the sound.

Canonical correlation finds, for each speaker, the few directions of lip motion that the sound around a frame
predicts best. A password adds the motion that its takes showed at each point of its HMM. The score is the
correlation between the motion expected from both and the motion seen.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spkrec.batch import Batch, Recordings
from spkrec.buffers import Buffers
from spkrec.functional.padding import chunks, zero_padding
from spkrec.models.base import pooled
from spkrec.models.lips import Covariances, Lips, canonical_maps, sound_around
from spkrec.models.password_levels import Level, relabelled, state_durations
from spkrec.models.stages import Driver
from spkrec.models.video_states import has_motion

STILL = -1.0  # the score of lips that do not move: the lowest correlation, so it passes no gate
DIRECTIONS = 8  # canonical pairs
RIDGE = 0.1  # see `canonical_maps`
TEMPLATE_POINTS = 12  # evenly spaced along the HMM
TEMPLATE_VARIANCE = 0.4  # of the Gaussian that shares a frame among them, in squared spacings


def template_weights(paths: Tensor, states: int) -> Tensor:
    """(B, T, TEMPLATE_POINTS): how near each frame of paths (B, T) is to evenly spaced points of the HMM."""
    durations, state = state_durations(paths, states), paths.clamp(min=0)
    entered = (durations.cumsum(1) - durations).gather(1, state)
    spent = torch.arange(paths.shape[1], device=paths.device) - entered
    progress = (state + (spent + 0.5) / durations.gather(1, state).clamp(min=1)) / states
    gaps = progress[..., None] * TEMPLATE_POINTS - (torch.arange(TEMPLATE_POINTS, device=paths.device) + 0.5)
    return (-gaps.square() / (2 * TEMPLATE_VARIANCE)).softmax(2) * (paths >= 0)[..., None]


@dataclass(frozen=True)
class Synchrony:
    """The maths of synchrony. It stores nothing: the password model keeps what these methods return."""

    audio: str  # the names of two streams
    video: str
    values: int  # how many of the leading values of an audio frame are used
    states: int
    min_motion: float

    def _lips(self, batch: Batch) -> Lips:
        return Lips.of(batch.streams[self.audio], batch.streams[self.video])

    def signals(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Sound (B, T, F), lips (B, T, M) and their lengths (B,)."""
        lips = self._lips(batch)
        return sound_around(batch.streams[self.audio], self.values, lips.lengths), lips.values, lips.lengths

    def fit_background(self, data: Recordings, driver: Driver) -> Level:
        """The joint covariance of sound and lips over all speakers, which is the prior for each speaker's."""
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
        """The speakers' rows (their canonical maps) and the entries' rows (their templates).

        `owners` (labels,) gives each label's speaker. `groups` is `data` as `whole_entries`, and `paths` has
        each group's alignments.
        """
        count, like = int(owners.max()) + 1, groups[0].streams[self.audio].values
        sizes = [int(batch.labels.max()) + 1 for batch in groups]
        seen = [batch.labels[has_motion(batch, self.video)] for batch in groups]
        filmed = torch.cat([labels.bincount(minlength=n) > 0 for labels, n in zip(seen, sizes, strict=True)])
        if filmed.any():
            stage = Covariances(self.signals, count)
            driver(stage, relabelled(data, owners))
            covariances = stage.result(background.tensors().get("sync_covariance"))
            maps = canonical_maps(
                covariances, groups[0].streams[self.video].values.shape[2], DIRECTIONS, RIDGE
            )
            sound, motion = (part.to(like) for part in maps)
            templates = torch.cat(list(map(self._templates, groups, paths, motion[owners].split(sizes))))
        else:  # rows of no size, which are padded if a later enrolment has video
            sound, motion, templates = (like.new_zeros(rows, 0, 0) for rows in (count, count, len(owners)))
        speakers = {"sync_sound": sound, "sync_motion": motion}
        return speakers, {"sync_template": templates, "sync_filmed": filmed}

    def _templates(self, batch: Batch, paths: Tensor, maps: Tensor) -> Tensor:
        """(E, TEMPLATE_POINTS, K): the mean motion along each entry's HMM, under its map (E, M, K)."""
        lips = self._lips(batch)
        weights = zero_padding(template_weights(paths, self.states), lips.lengths).to(maps).mT
        # The appended 1 sums the weights. One more in the divisor shrinks points that saw few frames.
        sums = weights @ F.pad(lips.values @ maps[batch.labels], (0, 1), value=1.0)
        sums = sums.new_zeros(len(maps), *sums.shape[1:]).index_add_(0, batch.labels, sums)
        return sums[..., :-1] / (sums[..., -1:] + 1)

    def scores(
        self, speakers: Buffers, enrolled: Buffers, batch: Batch, pairs: Tensor, paths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Scores (P,) of pairs (P, 2) aligned as paths (P, T), and whether each has the video it needs."""
        needed, given = enrolled["sync_filmed"][pairs[:, 1]], has_motion(batch, self.video)[pairs[:, 0]]
        scores = torch.where(needed, STILL, torch.nan).double()  # NaN marks a part that is not in use
        trials = (needed & given).nonzero()[:, 0]
        if len(trials):
            lips, like = self._lips(batch), enrolled["sync_template"]
            sound = sound_around(batch.streams[self.audio], self.values, lips.lengths).to(like)
            motion = lips.values.to(like)
            trials = trials[lips.activity[pairs[trials, 0]] >= self.min_motion]
            for part in chunks(len(trials), sound.shape[1:].numel(), sound):
                rows, entries = pairs[trials[part]].unbind(1)
                owners = enrolled["speaker"][entries]
                weights = template_weights(paths[trials[part]], self.states)
                expected = sound[rows] @ speakers["sync_sound"][owners]
                expected = expected + weights.to(sound) @ enrolled["sync_template"][entries]
                seen = motion[rows] @ speakers["sync_motion"][owners]
                scores[trials[part]] = F.cosine_similarity(expected.flatten(1), seen.flatten(1)).double()
        return scores, given | ~needed
