"""Figures of merit for scores given as tensors, arrays or lists. Higher scores mean more alike."""

from spkrec.metrics.bootstrap import Bootstrap
from spkrec.metrics.calibration import actual_dcf, cllr, fit_linear_calibration
from spkrec.metrics.identification import Identification, OpenSetRates
from spkrec.metrics.intervals import Estimate, Measure, difference, level_with_best
from spkrec.metrics.roc import Roc, eer, eer_interpolated, min_cllr, min_dcf

__all__ = [
    "Bootstrap",
    "Estimate",
    "Identification",
    "Measure",
    "OpenSetRates",
    "Roc",
    "actual_dcf",
    "cllr",
    "difference",
    "eer",
    "eer_interpolated",
    "fit_linear_calibration",
    "level_with_best",
    "min_cllr",
    "min_dcf",
]
