"""Video states (Larcher, chapter 3): which kind of motion each audio frame falls in."""

import functools
import operator

import torch
from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.buffers import Buffers
from spkrec.functional.adaptation import LinearTransform, liamap
from spkrec.functional.mixture import (
    Statistics,
    frame_log_likelihoods,
    gather_statistics,
    likeliest_components,
)
from spkrec.functional.padding import all_pairs, length_mask, take_frames
from spkrec.models.mixtures import load_mixture, store_mixture, train_mixtures
from spkrec.models.stages import Driver

EM_STEPS = 10
RELEVANCE = 4.0  # of the MAP adaptation behind each video state's transform


def has_motion(batch: Batch, stream: str) -> Tensor:
    """(B,): which recordings have video."""
    if stream not in batch.streams:
        return torch.zeros_like(batch.labels, dtype=torch.bool)
    return batch.streams[stream].lengths > 0


def fit_video_states(background: Buffers, data: Recordings, stream: str, count: int, driver: Driver) -> None:
    """Learn `count` video states from the passage vectors in `stream`, and store them in `background`.

    A mixture sorts the vectors by their likeliest component. A video state is that whole mixture, adapted by
    LIAMAP to one component's vectors.
    """
    mixture = train_mixtures(data, stream, count, EM_STEPS, driver)

    def by_group(batch: Batch) -> Statistics:
        values, lengths, _ = batch.streams[stream]
        mask = length_mask(lengths, values.shape[1])
        groups = likeliest_components(values, lengths, mixture, 1)[mask][:, 0]
        return gather_statistics(values[mask][:, None], torch.ones_like(groups), mixture, groups, count)

    transform = liamap(mixture, functools.reduce(operator.add, map(by_group, data)), RELEVANCE)
    store_mixture(background, mixture, "video_mixture_")
    background.set(video_state_scale=transform.scale, video_state_shift=transform.shift)


def spanning_pairs(motion: Stream, times: Tensor) -> tuple[Tensor, Tensor]:
    """For times (B, T): the nearest frame of `motion` (B, T), and whether there is video at that time (B, T).

    A frame of motion comes from a pair of images. It counts if it is at most one frame period away.
    """
    middles = motion.times.where(length_mask(motion.lengths, motion.times.shape[1]), torch.inf)
    borders = ((middles[:, 1:] + middles[:, :-1]) / 2).contiguous()
    pairs = torch.searchsorted(borders, times.to(borders).contiguous())
    last = take_frames(motion.times, (motion.lengths[:, None] - 1).clamp(min=0))
    period = (last - motion.times[:, :1]) / (motion.lengths[:, None] - 1).clamp(min=1)
    return pairs, (take_frames(middles, pairs) - times).abs() <= period


def frame_states(background: Buffers, motion: Stream, times: Tensor) -> Tensor:
    """(B, T): the video state at each of the times, counting from 1; 0 where there is no video."""
    transform = LinearTransform(background["video_state_scale"], background["video_state_shift"])
    states = transform(load_mixture(background, "video_mixture_"))
    everyone = all_pairs(len(times), 1, times.device)
    best = frame_log_likelihoods(motion.values, motion.lengths, states[None], everyone).argmax(2)
    pairs, filmed = spanning_pairs(motion, times)
    return (take_frames(best, pairs) + 1) * filmed
