"""Sounds that are not speech, with random settings."""

import numpy as np
import torch

KEY_ROWS, KEY_COLUMNS = (697, 770, 852, 941), (1209, 1336, 1477)


def coloured(rng, size, slope):
    spectrum = np.fft.rfft(rng.standard_normal(size))
    noise = np.fft.irfft(spectrum * np.arange(1, len(spectrum) + 1) ** (-slope / 2), size)
    return noise / noise.std()


def not_speech(seed, rate=16000, snr_db=None):
    """One sound of each kind, by name."""
    rng = np.random.default_rng(seed)
    t = np.arange(int(rng.uniform(1, 4) * rate)) / rate

    def tone(hz, harmonics=(1,)):
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(hz, t.shape)) / rate
        return sum(np.sin(k * phase) / k * (k * hz < rate / 2) for k in harmonics)

    def notes(choices, seconds):
        return rng.choice(choices, 100)[(t / seconds).astype(int)]

    period, root = rng.uniform(0.16, 0.5), rng.uniform(130, 700)
    gate = t % period < period * rng.uniform(0.5, 0.7)
    swell = 1 + rng.uniform(0.6, 1) * np.sin(2 * np.pi * rng.uniform(2, 6) * t)
    scale = root * 2 ** (np.arange(12) / 12)
    white, pink, brown = (coloured(rng, len(t), slope) for slope in range(3))
    sounds = {
        "white": white,
        "pink": pink,
        "brown": brown,
        "rumble": coloured(rng, len(t), 4),
        "hiss in a band": np.convolve(white, np.hanning(rate // 200) * tone(3 * root)[: rate // 200], "same"),
        "bursts over rumble": white * gate + 2 * brown,
        "bursts": white * gate,
        "pink bursts": pink * gate,
        "swelling white": white * swell,
        "swelling brown": brown * swell,
        "clicks": 1.0 * (np.arange(len(t)) % int(period * rate / 4) == 0),
        "tone": tone(rng.uniform(60, 3500)),
        "swelling tone": tone(root) * swell,
        "sweep": tone(np.linspace(rng.uniform(50, 400), rng.uniform(1000, 0.49 * rate), len(t))),
        "log sweep": tone(np.geomspace(rng.uniform(2000, 0.49 * rate), rng.uniform(50, 300), len(t))),
        "siren": tone(900 + 200 * swell),
        "beeps": tone(3 * root) * gate,
        "square beeps": tone(root, range(1, 20, 2)) * gate,
        "keys": (tone(notes(KEY_ROWS, period)) + tone(notes(KEY_COLUMNS, period))) * gate,
        "tune": tone(notes(scale, period)),
        "buzzer tune": tone(notes(scale, period), range(1, 12)),
        "chord": sum(tone(root * ratio) for ratio in (1, 1.26, 1.5, 2)),
        "chords": sum(tone(notes(scale, 0.5) * ratio) for ratio in (1, 1.26, 1.5)),
        "hum": tone(rng.choice([50, 60]), range(1, 8)),
        "buzz": tone(rng.uniform(50, 250), range(1, 40)),
        "swelling buzz": tone(rng.uniform(90, 250), range(1, 40)) * swell,
    }
    for name, sound in sounds.items():
        if snr_db is not None:
            sound = sound + rng.standard_normal(len(t)) * sound.std() * 10 ** (-snr_db / 20)
        yield name, torch.from_numpy(0.5 * sound / np.abs(sound).max()).float()
