"""A published network as a step. It learns nothing, and model files only name its weights."""

import functools
from typing import Annotated

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Stream
from spkrec.errors import InputError
from spkrec.functional.trajectories import normalize
from spkrec.networks import CAMPlusPlus, embed, pretrained_campplus
from spkrec.networks.batching import in_groups
from spkrec.networks.published import CAMPPLUS, CAMPPLUS_BANDS
from spkrec.steps.base import Step


@functools.cache
def _network(device: torch.device, dtype: torch.dtype) -> CAMPlusPlus:
    """Loaded when first needed, and once, however often the step is copied."""
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        return pretrained_campplus().to(device, dtype).requires_grad_(False)


class Pretrained(Step):
    """CAM++ with its authors' weights, on `features=fbank` at 16 kHz. It gives an embedding of 192 values."""

    weights: str = CAMPPLUS.model
    sha256: str = CAMPPLUS.sha256
    # Instead of an embedding, the frames after so many of its dense blocks, at half the frame rate.
    frames_after: Annotated[int, msgspec.Meta(ge=0, le=3)] | None = None

    def setup(self) -> None:
        super().setup()
        if self.weights != CAMPPLUS.model:
            self.refuse("weights", f"this version knows only {CAMPPLUS.model}")
        if self.sha256 != CAMPPLUS.sha256:
            self.refuse("sha256", f"this version's weights have {CAMPPLUS.sha256}")

    def transform(self, stream: Stream) -> Stream:
        like, columns = self.background.like, stream.values.shape[2]
        if columns != CAMPPLUS_BANDS:
            raise InputError(
                f"CAM++ takes {CAMPPLUS_BANDS} log-mel bands, not {columns} values; use features=fbank"
            )
        network = _network(like.device, like.dtype)
        # The mean is removed here and not in the front end, so that each piece of a long take loses its own.
        frames = normalize(stream.values.to(like), stream.lengths, variance=False)
        if self.frames_after is None:
            return stream.as_vectors(embed(network, frames, stream.lengths))

        def hidden(group: Tensor, lengths: Tensor) -> Tensor:
            return network.encode(group, lengths, self.frames_after)[0]

        times = stream.times[:, :: network.stride]
        values = in_groups(hidden, frames, stream.lengths)[:, : times.shape[1]]
        lengths = (stream.lengths + network.stride - 1) // network.stride
        return Stream(values, lengths, times[:, : values.shape[1]]).with_values(values)
