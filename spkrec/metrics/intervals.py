"""95 % confidence intervals that allow for the choice of speakers and of seeds."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Interval = tuple[float, float]

TAIL = 0.025  # the chance that the true value lies beyond each end of an interval


class Measure(NamedTuple):
    """A metric of one set of scores."""

    value: float
    draws: np.ndarray | None = None  # (DRAWS,) of a Bootstrap; NaN where a draw has no trials for it
    people: int = 0  # how many people the value rests on, which sets the degrees of freedom
    trials: int = 0  # how many trials, for a metric between 0 and 1; 0 for an unbounded one
    optimism: float = 0.0  # how much too low the value may be, because it was tuned on these very trials


@dataclass(frozen=True)
class Estimate:
    """The mean of a metric over one seed or several."""

    by_seed: dict[int, Measure]

    @property
    def values(self) -> list[float]:
        return [measure.value for measure in self.by_seed.values()]

    @property
    def value(self) -> float:
        values = self.values
        # Equal values are returned as they are, since their mean could differ in the last digit.
        return values[0] if len(set(values)) == 1 else math.fsum(values) / len(values)

    @functools.cached_property
    def draws(self) -> np.ndarray | None:
        """(DRAWS,): each draw's mean over seeds. None unless every seed has draws of two people or more."""
        drawn = [measure.draws for measure in self.by_seed.values() if measure.draws is not None]
        return np.mean(drawn, 0) if len(drawn) == len(self.by_seed) and self.people > 1 else None

    @property
    def people(self) -> int:
        return min(measure.people for measure in self.by_seed.values())

    def interval(self) -> Interval | None:
        """The 95 % interval. None where there are no speakers to draw, and no seeds that differ."""
        sources = [_of_seeds(self.values)]
        if self.draws is not None:
            sources.append(_of_speakers(self.draws, self.people))
        variance, quantile = _combined(sources, TAIL)
        if self.draws is None and not variance:
            return None
        trials = min(measure.trials for measure in self.by_seed.values())
        if self.draws is not None and trials:
            corrected = min(
                self.value + np.mean([measure.optimism for measure in self.by_seed.values()]), 1.0
            )
            low, _ = _wilson(self.value, variance, quantile, trials)
            _, high = _wilson(float(corrected), variance, quantile, trials)
            return low, high
        margin = quantile * math.sqrt(variance)
        return max(self.value - margin, 0.0), self.value + margin


def difference(a: Estimate, b: Estimate, tail: float = TAIL) -> Interval | None:
    """The interval of a minus b, paired by speaker and, if both ran the same seeds, by seed.

    None where there are no speakers to draw, and no seeds that differ.
    """
    if a.by_seed.keys() == b.by_seed.keys():
        sources = [_of_seeds([a.by_seed[seed].value - b.by_seed[seed].value for seed in a.by_seed])]
    else:
        sources = [_of_seeds(a.values), _of_seeds(b.values)]
    if a.draws is not None and b.draws is not None:
        sources.append(_of_speakers(a.draws - b.draws, min(a.people, b.people)))
    elif not any(source.variance for source in sources):
        return None
    variance, quantile = _combined(sources, tail)
    gap, margin = a.value - b.value, quantile * math.sqrt(variance)
    return gap - margin, gap + margin


def level_with_best(estimates: Sequence[Estimate], higher_is_better: bool) -> list[bool]:
    """Which estimates cannot be told from the best. The truly best one is among them 95 times in 100.

    It is left out only if one of the others beats it by chance, so the 5 % risk is divided among the others.
    """
    best = (max if higher_is_better else min)(estimates, key=lambda estimate: estimate.value)
    tail = 2 * TAIL / max(len(estimates) - 1, 2)
    gaps = [difference(estimate, best, tail) for estimate in estimates]
    return [gap is None or gap[0] <= 0 <= gap[1] for gap in gaps]


@functools.cache
def student_quantile(freedom: int, tail: float) -> float:
    """The value that Student's t exceeds with probability `tail`.

    SciPy has this, but importing it takes longer than a short job.

    >>> round(student_quantile(2, 0.025), 3)
    4.303
    """
    # With t = √ν tan θ the density is proportional to cos(θ)^(ν − 1), on a finite range.
    angles = np.linspace(0, math.pi / 2, 10_001)
    mass = np.r_[0, np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))]
    return math.sqrt(freedom) * math.tan(np.interp((1 - 2 * tail) * mass[-1], mass, angles))


class _Source(NamedTuple):
    """One cause of error in a mean, such as the choice of speakers or of seeds."""

    variance: float
    freedom: int  # degrees of freedom


def _of_seeds(values: Sequence[float]) -> _Source:
    if len(set(values)) == 1:
        return _Source(0.0, 0)
    return _Source(float(np.var(values, ddof=1)) / len(values), len(values) - 1)


def _of_speakers(draws: np.ndarray, people: int) -> _Source:
    return _Source(float(np.var(draws[~np.isnan(draws)])), people - 1)


def _combined(sources: Sequence[_Source], tail: float) -> tuple[float, float]:
    """The whole variance, and its t quantile with Satterthwaite's degrees of freedom."""
    variance = sum(source.variance for source in sources)
    shares = [(source.variance / variance) ** 2 / source.freedom for source in sources if source.variance]
    freedom = round(1 / sum(shares)) if shares else max(source.freedom for source in sources)
    return variance, student_quantile(max(freedom, 1), tail)


def _wilson(rate: float, variance: float, quantile: float, trials: int) -> Interval:
    """Wilson's interval, for as many independent trials as would give this variance, and `trials` at most.

    Unlike percentiles of the draws, it leans away from 0 and 1, and has a width where no error was seen.
    """
    spread = rate * (1 - rate)
    count = min(spread / variance, trials) if spread and variance else trials
    pull = quantile**2 / count
    centre, margin = rate + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return max(min(low, rate), 0.0), min(max(high, rate), 1.0)
