"""Figures of merit for scores given as tensors, arrays or lists. Higher scores mean more alike."""

from spkrec.metrics.calibration import actual_dcf, cllr, fit_linear_calibration
from spkrec.metrics.identification import Identification, OpenSetRates
from spkrec.metrics.intervals import eer_interval, mean_interval, rate_interval
from spkrec.metrics.roc import Roc, eer, eer_interpolated, min_cllr, min_dcf

__all__ = [
    "Identification",
    "OpenSetRates",
    "Roc",
    "actual_dcf",
    "cllr",
    "eer",
    "eer_interpolated",
    "eer_interval",
    "fit_linear_calibration",
    "mean_interval",
    "min_cllr",
    "min_dcf",
    "rate_interval",
]
