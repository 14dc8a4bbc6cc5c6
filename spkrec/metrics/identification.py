"""Closed-set and open-set identification from a full grid of scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkrec.metrics.arrays import Values, as_array, as_scores


class OpenSetRates(NamedTuple):
    """The first three are shares of the enrolled speakers' recordings, and sum to 1. None if undefined."""

    accuracy: float | None  # accepted under the right name
    miss_rate: float | None  # not accepted
    confusion_rate: float | None  # accepted under a wrong name
    false_accept_rate: float | None  # of the recordings of unknown speakers, those accepted


def fraction(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None


@dataclass(frozen=True)
class Identification:
    """The answer for each of R recordings. Every field is (R,).

    >>> Identification.of([[2.0, 1.0], [3.0, 3.0]], [[True, False], [True, False]]).accuracy()
    0.5
    """

    best: np.ndarray  # the claim with the top score, or -1 if no score is valid; a tie goes to a wrong one
    truth: np.ndarray  # the right claim, or -1 for an unknown speaker

    @classmethod
    def of(cls, scores: Values, target: Values) -> "Identification":
        """From scores and target flags, both (recordings, enrolled)."""
        scores, target = as_scores(scores), as_array(target, np.bool_)
        top = scores.max(1)
        leading = scores == top[:, None]
        wrong = leading & ~target
        best = np.where(wrong.any(1), wrong.argmax(1), leading.argmax(1))
        # Where several claims are right, the chosen one counts as the truth.
        truth = np.where(target[np.arange(len(best)), best], best, target.argmax(1))
        return cls(np.where(top > -np.inf, best, -1), np.where(target.any(1), truth, -1))

    @property
    def known(self) -> np.ndarray:
        """(R,): whether each recording is of an enrolled speaker."""
        return self.truth >= 0

    @property
    def correct(self) -> np.ndarray:
        return self.known & (self.best == self.truth)

    def accuracy(self) -> float | None:
        return fraction(self.correct[self.known])

    def named(self, passes: Values) -> np.ndarray:
        """(R,): whether the flags `passes` (recordings, enrolled) accept each recording's best claim."""
        return as_array(passes, np.bool_)[np.arange(len(self.best)), self.best] & (self.best >= 0)

    def open_set(self, passes: Values) -> OpenSetRates:
        """Rates when a recording is named only if `passes` (recordings, enrolled) accepts its best claim."""
        accepted = self.named(passes)
        outcomes = (accepted & self.correct, ~accepted, accepted & ~self.correct)
        right, missed, confused = (fraction(flags[self.known]) for flags in outcomes)
        return OpenSetRates(right, missed, confused, fraction(accepted[~self.known]))
