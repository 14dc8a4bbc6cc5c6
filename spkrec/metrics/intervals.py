"""95 % confidence intervals. Trials of one speaker are correlated, so the bootstrap draws speakers."""

import math
from collections.abc import Sequence

import numpy as np

from spkrec.metrics.arrays import Values, as_array, as_scores, both_classes
from spkrec.metrics.roc import hull_crossings

Interval = tuple[float, float]

LEVEL = 0.95
RESAMPLES = 1000
THRESHOLDS = 128
MAX_GROUPS = 2000  # more speakers are drawn in this many groups, which leaves the variance as it is


def eer_interval(scores: Values, target: Values, speakers: Values, seed: int = 0) -> Interval | None:
    """From scores, target flags and claimed speakers counting from 0, each (trials,).

    None if fewer than two speakers have target trials.
    """
    scores, target, groups = as_scores(scores), as_array(target, np.bool_), _groups(speakers)
    ranked = np.sort(both_classes(scores[target], scores[~target])[0])
    if np.ptp(groups[target]) == 0:
        return None
    # Spacing the thresholds geometrically in rank resolves an EER of 0.1 % as well as one of 10 %.
    ranks = np.geomspace(1, len(ranked), THRESHOLDS).round().astype(int) - 1
    thresholds = np.unique(ranked[ranks])
    bins = len(thresholds) + 1
    cells = (groups * 2 + target) * bins + np.searchsorted(thresholds, scores, side="right")
    counts = np.bincount(cells, minlength=(groups.max() + 1) * 2 * bins).reshape(-1, 2, bins)
    below = np.pad(counts.cumsum(2), ((0, 0), (0, 0), (1, 0)))
    drawn = _resampled_sums(below.reshape(len(below), -1), seed).reshape(RESAMPLES, 2, -1)
    drawn = drawn[(drawn[:, :, -1] > 0).all(1)]
    rejected = drawn / drawn[:, :, -1:]
    return _percentiles(hull_crossings(rejected[:, 1], 1 - rejected[:, 0]))


def rate_interval(flags: Values, speakers: Values, seed: int = 0) -> Interval | None:
    """For the mean of flags (N,), from the speaker of each. None with fewer than two speakers."""
    groups = _groups(speakers)
    counts = np.stack([np.bincount(groups, as_array(flags, np.float64)), np.bincount(groups)], axis=1)
    counts = counts[counts[:, 1] > 0]
    if len(counts) < 2:
        return None
    drawn = _resampled_sums(counts, seed)
    return _percentiles(drawn[:, 0] / drawn[:, 1])


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's t interval for the mean of independent values, such as the results of several seeds."""
    count = len(values)
    if count < 2:
        return None
    # With t = √ν tan θ the density is proportional to cos(θ)^(ν − 1), on a finite range.
    angles = np.linspace(0, math.pi / 2, 20_001)
    mass = np.r_[0, np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (count - 2))]
    quantile = math.sqrt(count - 1) * math.tan(np.interp(LEVEL * mass[-1], mass, angles))
    mean, margin = np.mean(values), quantile * np.std(values, ddof=1) / math.sqrt(count)
    return float(mean - margin), float(mean + margin)


def _groups(speakers: Values) -> np.ndarray:
    return as_array(speakers, np.int64) % MAX_GROUPS


def _resampled_sums(counts: np.ndarray, seed: int) -> np.ndarray:
    """Sums (RESAMPLES, K) of the rows of counts (groups, K), drawn with replacement."""
    groups = len(counts)
    draws = np.random.default_rng(seed).integers(groups, size=(RESAMPLES, groups))
    draws += np.arange(RESAMPLES)[:, None] * groups
    times_drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
    return times_drawn.astype(np.float64) @ counts.astype(np.float64)


def _percentiles(values: np.ndarray) -> Interval:
    low, high = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
