"""Score normalisation, thresholds and calibration."""

from spkrec.scoring.decision import Decision
from spkrec.scoring.normalization import Normalized

__all__ = ["Decision", "Normalized"]
