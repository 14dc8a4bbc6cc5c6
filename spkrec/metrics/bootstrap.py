"""How figures would move with other speakers: a bootstrap over both people of each trial.

In each draw a person counts twice or not at all (Owen and Eckles's bootstrap for crossed effects). Their
name decides which, so any two evaluations that share people have paired draws.
"""

import copy
import hashlib
from collections.abc import Sequence

import numpy as np

DRAWS = 1000
MAX_GROUPS = 2000  # more people are drawn in this many groups, which leaves the variance as it is
TRIALS_AT_ONCE = 1 << 20


class Bootstrap:
    """`claimed` and `speaking` (trials,) are places in `names`."""

    def __init__(self, names: Sequence[str], claimed: np.ndarray, speaking: np.ndarray) -> None:
        tosses = b"".join(hashlib.shake_128(name.encode()).digest(DRAWS // 8) for name in names[:MAX_GROUPS])
        heads = np.unpackbits(np.frombuffer(tosses, np.uint8)).reshape(-1, DRAWS)
        self.weights = 2.0 * heads.T  # (DRAWS, groups)
        groups = (np.arange(len(names)) % MAX_GROUPS).astype(np.int16)
        self.claimed, self.speaking = groups[claimed], groups[speaking]

    def of_speakers_in(self, rows: np.ndarray) -> "Bootstrap":
        """The same draws for these trials (N,), each of which then counts only for who speaks in it."""
        other = copy.copy(self)
        other.claimed = other.speaking = self.speaking[rows]
        return other

    def census(self, mask: np.ndarray) -> tuple[np.ndarray, int]:
        """The number (DRAWS,) of these trials, and of the people on whichever side has fewer."""
        own, *sides = tables = self._tables(mask)
        return self._drawn(tables)[:, 0], min(int(np.count_nonzero(own + side)) for side in sides)

    def sums(self, mask: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(DRAWS,): the number of these trials, or the sum of their non-negative values (trials,)."""
        return self._drawn(self._tables(mask, values=values))[:, 0]

    def accepted(self, mask: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """(DRAWS, K + 2): the share of these trials accepted always, from each of K thresholds, and never.

        It runs from 1 to 0, and is NaN for a draw that holds none of the trials.
        """
        tables = self._tables(mask, scores, thresholds)
        counts = self._drawn(tables[:, :, ::-1].cumsum(2)[:, :, ::-1])
        return ratio(np.pad(counts, ((0, 0), (0, 1))), counts[:, :1]).clip(max=1)

    def _tables(
        self,
        mask: np.ndarray,
        scores: np.ndarray | None = None,
        thresholds: Sequence[float] | np.ndarray = (),
        values: np.ndarray | None = None,
    ) -> np.ndarray:
        """Sums (3, groups, bins) of one person's trials, and of two people's by claimed and by impostor."""
        groups, bins = self.weights.shape[1], len(thresholds) + 1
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
        """(DRAWS, bins). A trial of two people weighs the product of their weights.

        The product is taken of the two sides' sums, which is the same to first order and needs no table
        of every pair.
        """
        own, by_claimed, by_impostor = tables
        drawn = self.weights @ own
        if by_claimed.any():
            totals = by_claimed.sum(0)
            drawn += (self.weights @ by_claimed) * (
                self.weights @ (by_impostor / np.where(totals, totals, 1))
            )
        return drawn


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)
