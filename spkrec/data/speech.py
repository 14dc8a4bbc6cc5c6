"""A quick check that a take could be speech, since a model gives some score to any sound at all.

Three measures tell speech from other sounds:

- The power beside the strongest spectral line. Speech has many harmonics; a tone or a sweep has one line.
- Wander: how far the strong lines are from steady sinusoids. Tunes and key tones hold stiller than a voice,
  and noise wanders more.
- Change: how much the shape of the spectrum varies. Noise and hum keep one shape.
"""

import math

import torch
from torch import Tensor

from spkrec.functional.framing import speech_level

FRAME_SECONDS, HOP_SECONDS = 0.032, 0.016
BAND_EDGES = (3, 11, 20, 29, 40, 53, 69, 88, 118)  # in bins of 31.25 Hz: the pitch and the telephone band
BINS = torch.arange(BAND_EDGES[0], BAND_EDGES[-1])
EMPHASIS = BINS.clamp(max=32)  # rises to 1 kHz, so that the first harmonic does not decide alone
LOBE = 3  # bins on each side of a spectral line
SMOOTHING = 5  # frames
PIECE_SECONDS = 10  # long takes are judged piece by piece, until one is speech

MIN_PEAK = 1e-4  # three steps of 16-bit audio
MIN_SECONDS = 0.2
# Thresholds in dB. Each lies between the values of that kind of sound and those of real training takes.
SWEEP_REST = -11.0  # a tone or sweep has less power than this beside its strongest line
NOISE_WANDER = -3.2  # noise wanders more than this,
NOISE_CHANGE, BURST_CHANGE = 1.35, 1.8  # and changes less than this when steady, or when in bursts
STEADY_CHANGE = 0.9  # a hum changes less
HELD_WANDER, HELD_SLOW_WANDER = -26.5, -18.0  # held notes wander less, over one hop or over two
BEEP_CHANGE, BEEP_WANDER = 1.7, -20.0  # beeps are below both


def why_not_speech(waveform: Tensor, sample_rate: int) -> str | None:
    """Why a waveform (N,) is not speech, or None if it may be. This is no defence against imitation.

    >>> why_not_speech(torch.randn(16000), 16000)
    'it is noise, not speech'
    """
    waveform = waveform.detach().float().cpu()
    if len(waveform) < MIN_SECONDS * sample_rate:
        return f"it is shorter than {MIN_SECONDS} s"
    pieces = waveform.tensor_split(math.ceil(len(waveform) / (PIECE_SECONDS * sample_rate)))
    causes = []
    for piece in sorted(pieces, key=lambda piece: -float(piece.std())):
        if (cause := _judge(piece, sample_rate)) is None:
            return None
        causes.append(cause)
    return causes[0]  # that of the loudest piece


def _judge(waveform: Tensor, sample_rate: int) -> str | None:
    """`why_not_speech` for one piece (N,)."""
    waveform = waveform - waveform.mean()
    if not (peak := waveform.abs().max()).isfinite():
        return "it holds NaN or infinite samples"
    if peak < MIN_PEAK:
        return "it is silent"
    spectra = _spectra(waveform / peak, sample_rate)
    power = _power(spectra)
    energy = power.sum(1)
    level = speech_level(energy[None], torch.tensor([len(energy)]))[0, 0]
    pauses = energy.quantile(0.1)
    # Sound is what rises above the pauses. The upper bound lets a steady sound, which has none, count too.
    audible = (1.5 * pauses).clamp(level * 1e-3, level * 0.1)
    without_clicks = energy.unfold(0, 3, 1).median(1).values
    if (without_clicks > audible).sum() * HOP_SECONDS < MIN_SECONDS:
        return f"it has less than {MIN_SECONDS} s of sound"
    loud = energy > level * 0.05
    # A measure is NaN if it has no frames. Written with `not`, the comparisons then refuse the take.
    if not _beside_strongest_line(power[loud]) > SWEEP_REST:
        return "it is a tone, not speech"
    wander, change = _wander(spectra, power, loud, lag=1), _change_of_shape(power, level)
    bursts = pauses < level * 0.01  # onsets out of silence add some change of their own
    if not (wander < NOISE_WANDER or change > (BURST_CHANGE if bursts else NOISE_CHANGE)):
        return "it is noise, not speech"
    if not change > STEADY_CHANGE:
        return "it is a steady sound, such as a hum, not speech"
    held = wander < HELD_WANDER or _wander(spectra, power, loud, lag=2) < HELD_SLOW_WANDER
    if held or (change < BEEP_CHANGE and wander < BEEP_WANDER):
        return "it is tones or beeps, not speech"
    return None


def _spectra(waveform: Tensor, sample_rate: int) -> Tensor:
    """(N,) -> complex (T, bins), with zeros for the bins above half a very low rate."""
    size, hop = round(FRAME_SECONDS * sample_rate), round(HOP_SECONDS * sample_rate)
    # Differenced first and restored after, so that strong rumble does not leak into the lowest bins.
    spectra = torch.fft.rfft(waveform.diff().unfold(0, size, hop) * torch.hann_window(size))
    spectra = spectra[:, BAND_EDGES[0] : BAND_EDGES[-1]]
    gains = EMPHASIS.sqrt() / (2 * torch.sin(torch.pi * BINS / size))
    return torch.nn.functional.pad(spectra, (0, len(BINS) - spectra.shape[1])) * gains


def _power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()


def _decibels(ratios: Tensor, quantile: float) -> float:
    return float(10 * ratios.quantile(quantile).log10()) if len(ratios) else torch.nan


def _beside_strongest_line(power: Tensor) -> float:
    """The share in dB of the power (T, bins) above the noise that lies outside each frame's strongest line.

    A high quantile over the frames is taken, since some frames of speech have one strong line too.
    """
    noise = (power / EMPHASIS).median(1, keepdim=True).values * EMPHASIS
    lines = (power - 4 * noise).clamp(min=0) + 1e-12
    beside = (BINS - BINS[lines.argmax(1, keepdim=True)]).abs() > LOBE
    return _decibels((lines * beside).sum(1) / lines.sum(1), 0.85)


def _wander(spectra: Tensor, power: Tensor, loud: Tensor, lag: int) -> float:
    """How far in dB the strong bins of spectra (T, bins) are from steady sinusoids, in the `loud` frames.

    For a steady sinusoid, a bin's values obey z[t - lag] z[t + lag] = z[t]². This is the relative error.
    """
    outer, inner = spectra[: -2 * lag] * spectra[2 * lag :], power[lag:-lag]
    errors = _power(outer - spectra[lag:-lag].square()) / ((_power(outer).sqrt() + inner).square() + 1e-30)
    weights = inner.square()
    return _decibels(((errors * weights).sum(1) / weights.sum(1))[loud[lag:-lag]], 0.25)


def _change_of_shape(power: Tensor, level: Tensor) -> float:
    """How much in dB the shape of the spectrum changes over the loud frames of power (T, bins).

    Each frame is modelled as a steady background plus one fixed spectrum at that frame's loudness.
    The result is the spread of the model's error over the bands.
    """
    parts = power.tensor_split([edge - BAND_EDGES[0] for edge in BAND_EDGES[1:-1]], 1)
    bands = torch.stack([part.sum(1) for part in parts], 1).unfold(0, SMOOTHING, 1).mean(2)
    totals = bands.sum(1)
    background = bands[totals <= totals.quantile(0.1)].mean(0)
    loud = bands[totals >= level.minimum(totals.max()) * 0.02]
    totals = loud.sum(1, keepdim=True)
    shape = (loud.mean(0) - background).clamp(min=0) + 1e-3 * loud.mean(0)
    explained = background + (totals - background.sum()).clamp(min=0) * shape / shape.sum()
    masked = 3e-3 * totals  # very weak bands hold mostly the splatter of onsets
    return float((10 * ((loud + masked) / (explained + masked)).log10()).std(1).quantile(0.7))
