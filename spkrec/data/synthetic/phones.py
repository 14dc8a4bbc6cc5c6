"""The phones of a made-up language, and utterances as their weights over time."""

import numpy as np

STEP_SECONDS = 0.016
PHONE_SECONDS = 0.13
PAUSE_SECONDS = 0.15  # before and after the speech
GLIDE_STEPS = 3

# Three formants in Hz, the voiced share, the level in dB, and the mouth's opening and width.
TABLE = np.array(
    [
        (280, 2250, 2950, 1.0, -3, 0.25, 1.25),  # i
        (400, 1950, 2600, 1.0, -2, 0.40, 1.15),  # ɪ
        (540, 1800, 2500, 1.0, 0, 0.60, 1.15),  # e
        (690, 1650, 2400, 1.0, 1, 0.85, 1.10),  # æ
        (750, 1150, 2450, 1.0, 2, 1.00, 1.00),  # a
        (570, 850, 2400, 1.0, 1, 0.75, 0.80),  # o
        (310, 820, 2250, 1.0, -3, 0.35, 0.65),  # u
        (480, 1350, 1700, 1.0, -2, 0.45, 0.85),  # ɝ
        (300, 1750, 2150, 1.0, -4, 0.30, 0.70),  # y
        (250, 1050, 2200, 1.0, -11, 0.00, 1.00),  # m
        (260, 1500, 2600, 1.0, -10, 0.15, 1.05),  # n
        (360, 1200, 2850, 1.0, -7, 0.30, 1.00),  # l
        (300, 1450, 2450, 0.6, -14, 0.05, 1.00),  # v
        (1300, 4400, 5600, 0.0, -16, 0.10, 1.15),  # s
        (1700, 2600, 3400, 0.0, -13, 0.20, 0.80),  # ʃ
        (800, 1500, 2500, 0.1, -15, 0.35, 1.00),  # h
    ]
)
FORMANTS, VOICING, LEVEL_DB, OPENING, WIDTH = TABLE[:, :3], *TABLE[:, 3:].T
VOWELS = 9  # the first rows of TABLE


def draw_phones(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Enough phones (P,) for a take of `seconds`: consonants and vowels in turn."""
    count = max(round((seconds - 2 * PAUSE_SECONDS) / PHONE_SECONDS), 2)
    consonants, vowels = rng.integers(VOWELS, len(TABLE), count), rng.integers(0, VOWELS, count)
    return np.where(np.arange(count) % 2, vowels, consonants)


def articulate(rng: np.random.Generator, phones: np.ndarray, seconds: float) -> np.ndarray:
    """Phones (P,) said with fresh timing -> each phone's weight (steps, phones); all are 0 in the pauses."""
    start, pause = PAUSE_SECONDS * rng.uniform(0.6, 1.4, 2)
    durations = np.where(phones < VOWELS, 1.4, 1.0) * rng.lognormal(0, 0.25, len(phones))
    edges = start + np.r_[0, durations.cumsum()] / durations.sum() * (seconds - start - pause)
    times = np.arange(int(seconds / STEP_SECONDS) + 1) * STEP_SECONDS
    begun = np.clip((times[:, None] - edges) / (GLIDE_STEPS * STEP_SECONDS) + 0.5, 0, 1)
    return ((begun[:, :-1] - begun[:, 1:]) @ np.eye(len(TABLE))[phones]).astype(np.float32)
