"""What all audio front ends share: framing, silence removal, energy, deltas and normalisation."""

from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor

from spkrec.batch import Stream
from spkrec.component import Component, Positive
from spkrec.functional import trajectories
from spkrec.functional.framing import Window, frame_counts, make_window, speech_level, speech_mask
from spkrec.functional.padding import full_lengths, length_mask, pad_to, zero_padding
from spkrec.functional.pitch import pitch_and_voicing
from spkrec.kernels import full_precision, uncompiled


class FrontEnd(Component):
    """Turns waveforms into frames. A new one implements `stream`."""

    sample_rate: Annotated[int, msgspec.Meta(ge=4000, le=192000)] = 16000

    def stream(self, waveforms: Tensor, lengths: Tensor) -> Stream:
        """Waveforms (B, N) with lengths (B,) -> frames (B, T, D) with their counts and times."""
        raise NotImplementedError

    @uncompiled
    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Waveforms (B, N) with lengths (B,) -> frames (B, T, D) and frame counts (B,)."""
        if waveforms.ndim != 2:
            raise ValueError(f"expected waveforms of shape (batch, samples), got {tuple(waveforms.shape)}")
        waveforms = waveforms.to(dtype=torch.promote_types(waveforms.dtype, torch.float32))
        with full_precision(waveforms.device):
            stream = self.stream(waveforms, full_lengths(waveforms, lengths))
        return stream.values, stream.lengths


def normalized(stream: Stream, how: Literal["none", "mean", "mean_variance"]) -> Stream:
    """The stream with each recording's mean removed and, for "mean_variance", scaled to unit variance."""
    if how == "none":
        return stream
    values = trajectories.normalize(stream.values, stream.lengths, how == "mean_variance")
    return stream._replace(values=zero_padding(values, stream.lengths))


class ShortTime(FrontEnd):
    """A front end that analyses windowed frames (Mechhoud 4.2). A new one implements `analyze`."""

    order: Annotated[int, msgspec.Meta(ge=1, le=40)] = 12
    frame_seconds: Annotated[float, msgspec.Meta(ge=0.002, le=0.5)] = 0.02
    hop_seconds: Annotated[float, msgspec.Meta(ge=0.001, le=0.5)] = 0.01
    window: Window = "hamming"
    preemphasis: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.95
    silence_db: Positive | None = 30.0  # frames this far below the recording's speech level are dropped
    trim_ends_only: bool = False  # keeps pauses, which passwords and video alignment need
    energy: bool = False  # appends log energy, relative to the speech level
    pitch: bool = False  # appends log pitch and the strength of voicing
    deltas: Annotated[int, msgspec.Meta(ge=0, le=2)] = 0
    normalize: Literal["none", "mean", "mean_variance"] = "none"

    def setup(self) -> None:
        self.frame_size = round(self.frame_seconds * self.sample_rate)
        self.hop = round(self.hop_seconds * self.sample_rate)
        self.taper: Tensor
        self.register_buffer("taper", make_window(self.window, self.frame_size), persistent=False)

    @property
    def fft_bins(self) -> int:
        """The bins of a frame's spectrum, when the frame is padded to a power of two."""
        return (1 << (self.frame_size - 1).bit_length()) // 2 + 1

    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N) and frame counts (B,) -> coefficients (B, T, order) and frame energies (B, T)."""
        raise NotImplementedError

    def stream(self, waveforms: Tensor, lengths: Tensor) -> Stream:
        counts = frame_counts(lengths, self.frame_size, self.hop)
        if waveforms.requires_grad:  # the padding reaches no result, but a NaN in it would reach the gradient
            waveforms = zero_padding(waveforms, lengths)
        if waveforms.shape[1] < self.frame_size:
            waveforms = pad_to(waveforms, [self.frame_size])
        values, energies = self.analyze(waveforms, counts)
        values = values.to(dtype=waveforms.dtype)
        if self.energy:
            relative = energies / (speech_level(energies, counts) + 1e-18)
            values = torch.cat([values, (relative + 1e-10).log().to(values.dtype)[..., None]], 2)
        if self.pitch:
            framing = self.sample_rate, self.frame_size, self.hop
            voicing = pitch_and_voicing(waveforms, lengths, counts, *framing)
            values = torch.cat([values, voicing], 2)
        layers = [values]
        for _ in range(self.deltas):  # before silence removal, so that no slope spans a gap
            layers.append(trajectories.deltas(layers[-1], counts))
        starts = torch.arange(0, values.shape[1] * self.hop, self.hop, device=values.device)
        times = (starts + self.frame_size / 2).div_(self.sample_rate).expand(values.shape[:2])
        if self.silence_db is None:
            keep = length_mask(counts, values.shape[1])
        else:
            keep = speech_mask(energies.detach(), counts, self.silence_db, self.trim_ends_only)
        stream = Stream(torch.cat(layers, 2) if self.deltas else values, counts, times).keep_frames(keep)
        return normalized(stream, self.normalize)
