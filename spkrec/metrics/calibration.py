"""Scores as natural-log likelihood ratios: how good they are, and how to make them so."""

import math

import numpy as np

from spkrec.metrics.arrays import Values, both_classes
from spkrec.metrics.roc import cost_weights

MIN_SLOPE = 1e-6  # per standard deviation of the scores; keeps their order when they tell nothing
NEWTON_STEPS = 100


def cllr(targets: Values, nontargets: Values) -> float:
    """The logarithmic cost in bits: 1 for scores that are all 0, infinite if a target is invalid."""
    targets, nontargets = both_classes(targets, nontargets)
    return float(np.logaddexp(0, -targets).mean() + np.logaddexp(0, nontargets).mean()) / math.log(4)


def actual_dcf(
    targets: Values, nontargets: Values, p_target: float = 0.01, c_miss: float = 1.0, c_fa: float = 1.0
) -> float:
    """The normalised detection cost of accepting at or above Bayes' threshold."""
    targets, nontargets = both_classes(targets, nontargets)
    miss_weight, fa_weight = cost_weights(p_target, c_miss, c_fa)
    threshold = math.log(fa_weight / miss_weight)
    return float(miss_weight * (targets < threshold).mean() + fa_weight * (nontargets >= threshold).mean())


def fit_linear_calibration(targets: Values, nontargets: Values) -> tuple[float, float]:
    """(scale > 0, offset) such that scale × score + offset is a log likelihood ratio.

    This is logistic regression on the finite scores, both classes weighing the same. Labels are
    softened by half a trial in all, so that separable scores give a finite slope.
    """
    finite = (scores[np.isfinite(scores)] for scores in both_classes(targets, nontargets))
    classes = both_classes(*finite)  # refuses a class that has no finite score
    counts = [len(scores) for scores in classes]
    centre = sum(scores.mean() for scores in classes) / 2
    spread = math.sqrt(sum(np.square(scores - centre).mean() for scores in classes) / 2) or 1.0
    x = (np.concatenate(classes) - centre) / spread
    weights = np.repeat([0.5 / count for count in counts], counts)
    softening = 0.5 / (sum(counts) + 1)
    slope, bias = _logistic_fit(x, np.repeat([1 - softening, softening], counts), weights)
    if slope < MIN_SLOPE:
        slope, bias = MIN_SLOPE, 0.0
    return float(slope / spread), float(bias - slope * centre / spread)


def _logistic_fit(x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Slope and bias (2,) by damped Newton steps, from x, soft labels and weights, each (N,)."""

    def loss(line: np.ndarray) -> float:
        logits = line[0] * x + line[1]
        return float(weights @ (np.logaddexp(0, logits) - labels * logits))

    line = np.zeros(2)
    for _ in range(NEWTON_STEPS):
        posteriors = (1 + np.tanh((line[0] * x + line[1]) / 2)) / 2  # a sigmoid that cannot overflow
        errors, curvature = weights * (posteriors - labels), weights * posteriors * (1 - posteriors)
        gradient = np.array([errors @ x, errors.sum()])
        hessian = np.array([[curvature @ (x * x), curvature @ x], [curvature @ x, curvature.sum()]])
        step = np.linalg.solve(hessian + 1e-12 * np.eye(2), gradient)
        if gradient @ step < 1e-14:
            break
        before = loss(line)
        while loss(line - step) > before:
            step /= 2
        line -= step
    return line
