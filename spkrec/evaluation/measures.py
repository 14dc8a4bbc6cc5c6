"""Metrics of sets of trials, each with its bootstrap draws if the trials name speakers."""

import math
from functools import cached_property

import numpy as np

from spkrec import metrics
from spkrec.metrics import Bootstrap, Measure
from spkrec.metrics.arrays import both_classes
from spkrec.metrics.bootstrap import ratio
from spkrec.metrics.roc import cost_weights, hull_crossings

THRESHOLDS = 48  # each draw's ROC is evaluated at this many thresholds, and at the hull's vertices


class TrialSet:
    """The trials that a mask (trials,) picks from a table. `bootstrap` is None if nobody is named."""

    def __init__(self, mask: np.ndarray, bootstrap: Bootstrap | None) -> None:
        self.mask, self.bootstrap, self.count = mask, bootstrap, int(np.count_nonzero(mask))

    @cached_property
    def people(self) -> int:
        return self._census[1] if self.bootstrap else 0

    @cached_property
    def _census(self) -> tuple[np.ndarray, int]:
        assert self.bootstrap
        return self.bootstrap.census(self.mask)

    @property
    def _drawn_counts(self) -> np.ndarray:
        return self._census[0]

    def share(self, flags: np.ndarray) -> Measure | None:
        """The share of this set that flags (trials,) mark. None if the set is empty."""
        if not self.count:
            return None
        marked = flags & self.mask
        draws = ratio(self.bootstrap.sums(marked), self._drawn_counts).clip(max=1) if self.bootstrap else None
        return Measure(int(np.count_nonzero(marked)) / self.count, draws, self.people, self.count)

    def drawn_means(self, values: np.ndarray) -> np.ndarray:
        """(DRAWS,): the mean of values (trials,) over this set, in each draw."""
        assert self.bootstrap
        return ratio(self.bootstrap.sums(self.mask, values), self._drawn_counts)


class Detection:
    """How well scores (trials,) tell some targets from some non-targets."""

    def __init__(self, scores: np.ndarray, targets: TrialSet, nontargets: TrialSet) -> None:
        self.scores, self.targets, self.nontargets = scores, targets, nontargets
        self.classes = both_classes(np.sort(scores[targets.mask]), np.sort(scores[nontargets.mask]))
        self.hull = metrics.Roc.of(*self.classes).hull()
        self.has_draws = targets.bootstrap is not None and targets.people > 1

    def eer(self) -> Measure:
        """The hull's EER. It is optimistic on few trials, so its interval reaches up to the ROC's own."""
        value, interpolated = self.hull.eer(), self.eer_interpolated
        return interpolated._replace(value=value, optimism=interpolated.value - value)

    @cached_property
    def eer_interpolated(self) -> Measure:
        """The ROC's own EER. It varies with the speakers as the hull's does, so both use the hull's draws."""
        draws = None
        if self.has_draws:
            miss, false_accept = self._curves
            has_both_classes = ~np.isnan(miss[:, 0] + false_accept[:, 0])
            draws = np.full(len(miss), np.nan)
            draws[has_both_classes] = hull_crossings(miss[has_both_classes], false_accept[has_both_classes])
        trials = 2 * min(self.targets.count, self.nontargets.count)  # both classes estimate the one rate
        return Measure(metrics.eer_interpolated(*self.classes), draws, self.targets.people, trials)

    def min_dcf(self, p_target: float) -> Measure:
        value = self.hull.min_dcf(p_target)
        if not self.has_draws:
            return Measure(value)
        miss_weight, fa_weight = cost_weights(p_target, 1, 1)
        miss, false_accept = self._curves
        draws = (miss_weight * miss + fa_weight * false_accept).min(1)
        # Each draw picks its own best threshold, so the draws' mean shows the bias of that choice. No draw
        # can show a false accept above the highest non-target, so the cost of one is added.
        bias = max(value - float(np.nanmean(draws)), 0.0)
        return self._bounded(value, draws, optimism=2 * bias + fa_weight / self.nontargets.count)

    def min_cllr(self) -> Measure:
        """Each draw reuses the calibration of all the trials: at a minimum, fitting again changes little."""
        draws = None
        if self.has_draws:
            # The columns of `_curves` at the hull's vertices, and each class's share of each edge.
            inner = 1 + np.searchsorted(self._thresholds, self._target_scores[self.hull.misses[1:-1]])
            vertices = np.r_[0, inner, -1]
            shares = np.abs(np.diff([rates[:, vertices] for rates in self._curves]))  # (2, DRAWS, edges)
            draws = np.einsum("cde,ce->d", shares, self.hull.edge_costs()) / 2
        # As in Akaike's criterion, each step of the calibration is a parameter fitted to these trials.
        optimism = (len(self.hull.misses) - 1) / (4 * math.log(2) * self.targets.count)
        return self._bounded(self.hull.min_cllr(), draws, optimism)

    def act_dcf(self, p_target: float) -> Measure:
        miss_weight, fa_weight = cost_weights(p_target, 1, 1)
        value = metrics.actual_dcf(*self.classes, p_target)
        accepted = self.scores >= math.log(fa_weight / miss_weight)
        return self._cost(value, miss_weight * ~accepted, fa_weight * accepted)

    def cllr(self) -> Measure:
        bits = np.logaddexp(0, np.where(self.targets.mask, -self.scores, self.scores)) / math.log(4)
        return self._cost(metrics.cllr(*self.classes), bits, bits)

    def _cost(self, value: float, of_targets: np.ndarray, of_nontargets: np.ndarray) -> Measure:
        """A cost that is the targets' mean loss plus the non-targets', from each trial's loss (trials,)."""
        if not (self.has_draws and math.isfinite(value)):
            return Measure(value)
        draws = self.targets.drawn_means(of_targets) + self.nontargets.drawn_means(of_nontargets)
        return Measure(value, draws, self.targets.people)

    def _bounded(self, value: float, draws: np.ndarray | None, optimism: float) -> Measure:
        """A cost that lies between 0 and 1, and so gets Wilson's interval."""
        return Measure(value, draws, self.targets.people, self.targets.count, optimism)

    @property
    def _target_scores(self) -> np.ndarray:
        """In rising order."""
        return self.classes[0]

    @cached_property
    def _thresholds(self) -> np.ndarray:
        # Spacing them geometrically in rank resolves an EER of 0.1 % as well as one of 10 %.
        ranks = np.geomspace(1, len(self._target_scores), THRESHOLDS).round().astype(int) - 1
        return np.unique(self._target_scores[np.r_[ranks, self.hull.misses[:-1]]])

    @cached_property
    def _curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Miss and false-accept rates (DRAWS, thresholds + 2), from accepting all to accepting none."""
        bootstrap = self.targets.bootstrap
        assert bootstrap
        hit = bootstrap.accepted(self.targets.mask, self.scores, self._thresholds)
        return 1 - hit, bootstrap.accepted(self.nontargets.mask, self.scores, self._thresholds)
