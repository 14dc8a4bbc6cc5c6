"""The ROC and the figures that depend only on the order of the scores."""

import bisect
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spkrec.errors import InputError
from spkrec.metrics.arrays import Values, ascending, both_classes


@dataclass(frozen=True)
class Roc:
    """Error counts at distinct operating points, from accepting every trial to accepting none."""

    misses: np.ndarray  # (points,), rising from 0 to the number of targets
    false_accepts: np.ndarray  # (points,), falling from the number of non-targets to 0

    @classmethod
    def of(cls, targets: Values, nontargets: Values) -> "Roc":
        """The points whose threshold is a target's score. No other threshold can be the best for any cost."""
        targets, nontargets = map(ascending, both_classes(targets, nontargets))
        misses = np.flatnonzero(np.r_[True, targets[1:] != targets[:-1]])
        false_accepts = len(nontargets) - np.searchsorted(nontargets, targets[misses])
        if false_accepts[0] < len(nontargets):  # add the point that accepts everything
            misses, false_accepts = np.r_[0, misses], np.r_[len(nontargets), false_accepts]
        return cls(np.r_[misses, len(targets)], np.r_[false_accepts, 0])

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Miss and false-accept rates, each (points,)."""
        return self.misses / self.misses[-1], self.false_accepts / self.false_accepts[0]

    def hull(self) -> "Roc":
        """The vertices of the convex hull. Counts are integers, so no tolerance is needed."""
        x, y = self.misses, self.false_accepts
        while True:
            dx, dy = np.diff(x), np.diff(y)
            convex = np.r_[True, dx[:-1] * dy[1:] > dy[:-1] * dx[1:], True]
            if convex.all():
                return Roc(x, y)
            x, y = x[convex], y[convex]

    def eer(self) -> float:
        miss, false_accept = self.rates()
        return float(hull_crossings(miss[None], false_accept[None])[0])

    def min_dcf(self, p_target: float = 0.01, c_miss: float = 1.0, c_fa: float = 1.0) -> float:
        miss_weight, fa_weight = cost_weights(p_target, c_miss, c_fa)
        miss, false_accept = self.rates()
        return float((miss_weight * miss + fa_weight * false_accept).min())

    def min_cllr(self) -> float:
        """Each edge of the hull is one step of the best monotonic calibration."""
        hull = self.hull()
        return float((np.abs(np.diff(hull.rates())) * hull.edge_costs()).sum() / 2)

    def edge_costs(self) -> np.ndarray:
        """(2, edges): the bits that a target and a non-target cost, if each edge is given one score."""
        shares = np.abs(np.diff(self.rates()))
        return np.log2(np.divide(shares.sum(0), shares, out=np.ones_like(shares), where=shares > 0))


def hull_crossings(miss: np.ndarray, false_accept: np.ndarray) -> np.ndarray:
    """(B,): the equal error rate on the convex hull of each of B curves, from their rates (B, points).

    Start with the chord between a curve's ends, which crosses the diagonal. The point farthest below the
    chord replaces the end on its side of the diagonal. Once no point is below, the chord is the hull's edge
    across the diagonal. That takes a few passes, for all curves at once.
    """
    rows = np.arange(len(miss))
    x0, y0, x1, y1 = (rates[:, end] for end in (0, -1) for rates in (miss, false_accept))
    while True:
        x_weight, y_weight = y0 - y1, x1 - x0
        costs = x_weight[:, None] * miss + y_weight[:, None] * false_accept
        best, chord = costs.argmin(1), x_weight * x0 + y_weight * y0
        below = costs[rows, best] < chord * (1 - 1e-12)
        if not below.any():
            return chord / (x_weight + y_weight)
        x, y = miss[rows, best], false_accept[rows, best]
        x0, y0 = np.where(below & (x < y), (x, y), (x0, y0))
        x1, y1 = np.where(below & (x >= y), (x, y), (x1, y1))


def cost_weights(p_target: float, c_miss: float, c_fa: float) -> tuple[float, float]:
    """Weights of the two error rates, scaled so that the better decision made without scores costs 1."""
    if not (0 < p_target < 1 and c_miss > 0 and c_fa > 0):
        raise InputError(f"p_target must lie in (0, 1) and costs above 0, not {p_target}, {c_miss}, {c_fa}")
    miss, false_accept = p_target * c_miss, (1 - p_target) * c_fa
    return miss / min(miss, false_accept), false_accept / min(miss, false_accept)


def eer(targets: Values, nontargets: Values) -> float:
    """The equal error rate on the convex hull of the ROC, as a fraction.

    >>> eer([30.0, 40.0], [18.0, 25.0]), eer([1.0, 1.0], [1.0])
    (0.0, 0.5)
    """
    return Roc.of(targets, nontargets).eer()


def eer_interpolated(targets: Values, nontargets: Values) -> float:
    """The equal error rate that papers quote: on the ROC itself, with straight lines between its points.

    It is never below the hull's.

    >>> eer_interpolated([1.0, 3.0], [0.0, 2.0]), eer([1.0, 3.0], [0.0, 2.0])
    (0.5, 0.25)
    """
    classes = [ascending(scores) for scores in both_classes(targets, nontargets)]
    threshold = _crossing(classes)
    (x0, y0), (x1, y1) = _rates(classes, threshold, "left"), _rates(classes, threshold, "right")
    # Where the line between those two points meets the diagonal.
    return x0 + (x1 - x0) * (y0 - x0) / ((y0 - x0) + (x1 - y1))


def equal_error_threshold(targets: Values, nontargets: Values) -> float:
    """The threshold next to where the two error rates cross, on the side with less error.

    >>> 2 < equal_error_threshold([3.0, 4.0], [1.0, 2.0]) <= 3
    True
    """
    classes = [ascending(scores) for scores in both_classes(targets, nontargets)]
    threshold = _crossing(classes)
    if sum(_rates(classes, threshold, "left")) <= sum(_rates(classes, threshold, "right")):
        return threshold
    return float(np.nextafter(threshold, np.inf))


def _rates(
    classes: list[np.ndarray], threshold: float, side: Literal["left", "right"]
) -> tuple[float, float]:
    """Miss and false-accept rates of sorted [targets, non-targets], just below or above the threshold.

    With "left" a score equal to the threshold is accepted, and with "right" it is rejected.
    """
    miss, rejected = (np.searchsorted(scores, threshold, side) / len(scores) for scores in classes)
    return float(miss), 1 - float(rejected)


def _crossing(classes: list[np.ndarray]) -> float:
    """The lowest score such that rejecting it, and all below, makes misses as frequent as false accepts.

    The highest score of either class always does, so the search cannot run off the end.
    """

    def crossed(threshold: float) -> bool:
        miss, false_accept = _rates(classes, threshold, "right")
        return miss >= false_accept

    return float(min(scores[bisect.bisect_left(scores, True, key=crossed)] for scores in classes))


def min_dcf(
    targets: Values, nontargets: Values, p_target: float = 0.01, c_miss: float = 1.0, c_fa: float = 1.0
) -> float:
    """The normalised detection cost at the best threshold, from 0 to 1."""
    return Roc.of(targets, nontargets).min_dcf(p_target, c_miss, c_fa)


def min_cllr(targets: Values, nontargets: Values) -> float:
    """Cllr in bits after the best monotonic calibration, from 0 to 1."""
    return Roc.of(targets, nontargets).min_cllr()
