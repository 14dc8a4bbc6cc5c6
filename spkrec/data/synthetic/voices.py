"""Source-filter speech: glottal pulses and breath, shaped by the resonances of a vocal tract."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from spkrec.data.synthetic.phones import FORMANTS, LEVEL_DB, STEP_SECONDS, VOICING

SAMPLE_RATE = 16000
HOP = round(STEP_SECONDS * SAMPLE_RATE)
HZ = np.linspace(0, SAMPLE_RATE / 2, HOP + 1, dtype=np.float32)
RIPPLES = np.cos(np.arange(1, 5)[:, None] * np.pi * np.sqrt(HZ / HZ[-1]))  # smooth changes of colour, in dB
WINDOW = torch.hann_window(2 * HOP).sqrt()
UPPER_FORMANTS = np.array([3500, 4600, 5700, 6800])  # Hz; the same for every phone
DB_PER_NEPER = 8.686
PITCH_HOP = 32  # samples between the points of a pitch contour


@dataclass(frozen=True)
class Voice:
    pitch: float  # Hz
    formants: np.ndarray  # (phones, 7) in Hz
    colour: np.ndarray  # (4,) weights of RIPPLES

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Voice":
        """A random voice. Higher voices have shorter tracts, and each says every phone in its own way."""
        highness = rng.uniform(-1, 1)
        formants = np.c_[FORMANTS, np.tile(UPPER_FORMANTS * rng.lognormal(0, 0.02, 4), (len(FORMANTS), 1))]
        formants *= np.exp(0.07 * highness) * rng.lognormal(0, 0.045, formants.shape)
        pitch = 150 * np.exp(0.35 * highness + rng.normal(0, 0.1))
        return cls(pitch, formants, rng.normal(0, 1.4, len(RIPPLES)))

    def speak(self, rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
        """Phone weights (steps, phones) -> a take (N,), with its own pitch, accent, microphone and noise."""
        samples = (len(weights) - 1) * HOP
        loudness = weights.sum(1, keepdims=True)
        shares = weights / np.maximum(loudness, 1e-6)
        envelopes = torch.from_numpy(np.exp(shares @ self._log_envelopes(rng)) * loudness)
        breath, hiss = rng.random((2, samples), np.float32) * 3.46 - 1.73  # two noises of unit variance
        voiced = np.repeat(shares @ VOICING.astype(np.float32), HOP)[HOP // 2 :][:samples]
        source = voiced * self._pulses(rng, samples) + (1.1 - voiced) * breath
        speech = _shape(torch.from_numpy(source), envelopes).numpy()
        noisy = speech / speech.std() + hiss * 10 ** (-rng.uniform(25, 35) / 20)
        return noisy * (rng.uniform(0.2, 0.7) / np.abs(noisy).max())

    def _log_envelopes(self, rng: np.random.Generator) -> np.ndarray:
        """Each phone's log amplitude spectrum (phones, bins) in this take."""
        formants = self.formants * rng.lognormal(0, 0.018) * rng.lognormal(0, 0.035, self.formants.shape)
        centres = formants.astype(np.float32)[..., None]
        heights = (centres / 500) ** np.where(VOICING > 0.5, -2.2, 0.5).astype(np.float32)[:, None, None]
        power = (heights / (1 + ((HZ - centres) / (30 + 0.025 * centres)) ** 2) ** 1.5).sum(1)
        decibels = LEVEL_DB[:, None] + (self.colour + rng.normal(0, 1.0, len(RIPPLES))) @ RIPPLES
        return (np.log(power / power.mean(1, keepdims=True)) / 2 + decibels / DB_PER_NEPER).astype(np.float32)

    def _pulses(self, rng: np.random.Generator, samples: int) -> np.ndarray:
        """A pulse train (N,) of about unit power, whose pitch wanders and falls."""
        times = np.arange(0, samples + PITCH_HOP, PITCH_HOP)
        knots = np.linspace(0, samples, samples // 4000 + 2)
        contour = rng.normal(0, 0.06) + rng.normal(0, 0.06, len(knots)) + np.linspace(0.08, -0.08, len(knots))
        cycles = (self.pitch * np.exp(np.interp(times, knots, contour)) * PITCH_HOP / SAMPLE_RATE).cumsum()
        instants = np.interp(np.arange(1, cycles[-1]), cycles, times).round().astype(int)
        pulses = np.zeros(samples, np.float32)
        pulses[instants[instants < samples]] = np.sqrt(SAMPLE_RATE / self.pitch)
        return pulses


def _shape(source: torch.Tensor, envelopes: torch.Tensor) -> torch.Tensor:
    """Filter a source (N,) by amplitude spectra (steps, bins), by overlap-add."""
    frames = F.pad(source, (HOP, HOP)).unfold(0, 2 * HOP, HOP) * WINDOW
    frames = torch.fft.irfft(torch.fft.rfft(frames) * envelopes) * WINDOW
    return (frames[:-1, HOP:] + frames[1:, :HOP]).flatten()
