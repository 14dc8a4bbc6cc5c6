"""Microphones, rooms and noises that no corpus here has, drawn at random."""

import torch
import torch.nn.functional as F
from torch import Tensor

from backgrounds.sources import RATE, with_waveform
from spkrec.data.audio import read_audio
from spkrec.data.recording import Recording
from spkrec.data.sounds import Sounds
from spkrec.functional.acoustics import reverberate

LOWEST_HZ = 20.0
KNOTS = 9  # of a random frequency response: about one for each octave
DIRECT_SAMPLES = 40  # after an impulse response's peak


def _uniform(low: float, high: float, generator: torch.Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=generator))


def _hertz(waveform: Tensor) -> Tensor:
    return torch.fft.rfftfreq(len(waveform), 1 / RATE).clamp(min=LOWEST_HZ)


def _filtered(waveform: Tensor, gains: Tensor) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(waveform) * gains, len(waveform))


def _ripple(hertz: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
    """Gains that wander smoothly over the octaves."""
    knots = decibels * torch.randn(1, 1, KNOTS, generator=generator)
    curve = F.interpolate(knots, size=256, mode="linear", align_corners=True).flatten()
    places = (hertz / LOWEST_HZ).log() / (hertz[-1] / LOWEST_HZ).log()
    return 10 ** (curve[(255 * places).long()] / 20)


def _room(waveform: Tensor, rooms: Sounds, generator: torch.Generator) -> Tensor:
    """The microphone is nearer to the mouth than the one that measured the room."""
    response = rooms.response(RATE, generator).clone()
    response[int(response.abs().argmax()) + DIRECT_SAMPLES :] *= _uniform(0.2, 1.0, generator)
    return reverberate(waveform, response)


def _microphone(waveform: Tensor, generator: torch.Generator) -> Tensor:
    hertz, order = _hertz(waveform), 2 * _uniform(1, 5, generator)
    low, high = _uniform(20, 300, generator), _uniform(2500, 9000, generator)
    band = ((1 + (low / hertz) ** order) * (1 + (hertz / high) ** order)).rsqrt()
    return _filtered(waveform, band * _ripple(hertz, 3.0, generator))


def _noise(waveform: Tensor, generator: torch.Generator) -> Tensor:
    """Steady noise, from white to a rumble."""
    hertz = _hertz(waveform)
    colour = hertz ** -_uniform(0, 1.2, generator) * _ripple(hertz, 5.0, generator)
    noise = _filtered(torch.randn(len(waveform), generator=generator), colour)
    return noise * waveform.std() / noise.std() * 10 ** (-_uniform(8, 35, generator) / 20)


def elsewhere(row: Recording, rooms: Sounds, seed: int) -> Recording:
    """As if it had been recorded in another place. The seed decides the place."""
    generator, waveform = torch.Generator().manual_seed(seed), read_audio(row, RATE)
    if _uniform(0, 1, generator) < 0.7:
        waveform = _room(waveform, rooms, generator)
    waveform = _microphone(waveform, generator)
    if _uniform(0, 1, generator) < 0.8:
        waveform = waveform + _noise(waveform, generator)
    return with_waveform(row, waveform)
