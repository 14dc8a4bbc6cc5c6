"""How figures would move with other speakers: a bootstrap over both people of each trial.

In each draw a person counts twice or not at all (Owen and Eckles's bootstrap for crossed effects). A hash
of their name decides which, so any two evaluations that share people have paired draws.
"""

import copy
import hashlib
from collections.abc import Sequence

import numpy as np

DRAWS = 1000
MAX_GROUPS = 2000  # further people share the weights of these, which leaves the variance as it is
TRIALS_AT_ONCE = 1 << 20


class Bootstrap:
    """Counts and sums over a list of trials, in each of DRAWS draws of its people.

    `claimed` and `speaking` (trials,) index `names`: who each trial claims, and who really speaks in it.
    Every `mask` (trials,) picks the trials to count.
    """

    def __init__(self, names: Sequence[str], claimed: np.ndarray, speaking: np.ndarray) -> None:
        tosses = b"".join(hashlib.shake_128(name.encode()).digest(DRAWS // 8) for name in names[:MAX_GROUPS])
        heads = np.unpackbits(np.frombuffer(tosses, np.uint8)).reshape(-1, DRAWS)
        self.weights = 2.0 * heads.T  # (DRAWS, groups)
        groups = (np.arange(len(names)) % MAX_GROUPS).astype(np.int16)
        self.claimed, self.speaking = groups[claimed], groups[speaking]

    def of_speakers_in(self, rows: np.ndarray) -> "Bootstrap":
        """The same draws for the trials at rows (N,), each weighted only by the person who speaks in it."""
        other = copy.copy(self)
        other.claimed = other.speaking = self.speaking[rows]
        return other

    def census(self, mask: np.ndarray) -> tuple[np.ndarray, int]:
        """The number (DRAWS,) of masked trials in each draw, and how many people those trials rest on.

        That is the number of claimed people or of speaking people, whichever is less.
        """
        tables = self._tables(mask)
        own, by_claimed, by_impostor = tables
        people = min(np.count_nonzero(own + by_claimed), np.count_nonzero(own + by_impostor))
        return self._drawn(tables)[:, 0], int(people)

    def sums(self, mask: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(DRAWS,): the number of masked trials, or the sum of their non-negative values (trials,)."""
        return self._drawn(self._tables(mask, values=values))[:, 0]

    def accepted(self, mask: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """(DRAWS, K + 2): the share of masked trials whose score is at or above each of K rising thresholds.

        A first column of 1 and a last of 0 complete the curve. A draw with none of the trials gets NaN.
        """
        tables = self._tables(mask, scores, thresholds)
        at_or_above = tables[:, :, ::-1].cumsum(2)[:, :, ::-1]
        counts = self._drawn(at_or_above)
        return ratio(np.pad(counts, ((0, 0), (0, 1))), counts[:, :1]).clip(max=1)

    def _tables(
        self,
        mask: np.ndarray,
        scores: np.ndarray | None = None,
        thresholds: Sequence[float] | np.ndarray = (),
        values: np.ndarray | None = None,
    ) -> np.ndarray:
        """(3, groups, bins): counts of the masked trials, or sums of their values, by person and score bin.

        The first table has the trials in which people claim to be themselves. The other trials are in the
        second by who is claimed, and again in the third by who speaks. `thresholds` divide the bins.
        """
        groups, bins = self.weights.shape[1], len(thresholds) + 1
        # (by claimed or by speaking, own trial or impostor's, groups, bins), flattened for bincount
        tables = np.zeros((2, 2 * groups * bins))
        for first in range(0, len(mask), TRIALS_AT_ONCE):
            rows = first + np.flatnonzero(mask[first : first + TRIALS_AT_ONCE])
            claimed, speaking = self.claimed[rows], self.speaking[rows]
            cells = (claimed != speaking) * (groups * bins)
            if scores is not None:
                cells += np.searchsorted(thresholds, scores[rows], side="right")
            for table, people in zip(tables, (claimed, speaking), strict=True):
                weights = None if values is None else values[rows]
                table += np.bincount(cells + people.astype(np.int64) * bins, weights, len(table))
        own, by_claimed, _, by_impostor = tables.reshape(4, groups, bins)
        return np.stack([own, by_claimed, by_impostor])

    def _drawn(self, tables: np.ndarray) -> np.ndarray:
        """(DRAWS, bins): the totals of `_tables` under each draw's weights.

        An impostor trial weighs the product of its two people's weights. Multiplying the two sides' weighted
        sums gives the same to first order, and needs no table of every pair.
        """
        own, by_claimed, by_impostor = tables
        drawn = self.weights @ own
        if by_claimed.any():
            totals = by_claimed.sum(0)
            impostor_shares = by_impostor / np.where(totals, totals, 1)
            drawn += (self.weights @ by_claimed) * (self.weights @ impostor_shares)
        return drawn


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)
