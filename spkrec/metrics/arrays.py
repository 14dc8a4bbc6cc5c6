"""Converting the metrics' input to NumPy arrays."""

from typing import Any

import numpy as np

from spkrec.errors import InputError

Values = Any  # a tensor on any device, an array or a sequence; torch is not imported just to name it


def as_array(values: Values, dtype: type) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()  # NumPy has no bfloat16
    return np.asarray(values).astype(dtype, copy=False)


def as_scores(values: Values) -> np.ndarray:
    """float64 scores of the same shape, with NaN turned into -inf: an invalid score ranks last."""
    scores = as_array(values, np.float64)
    missing = np.isnan(scores)
    return np.where(missing, -np.inf, scores) if missing.any() else scores


def ascending(scores: np.ndarray) -> np.ndarray:
    """The scores (N,) in rising order. They often are already, and checking is far quicker than sorting."""
    return scores if (scores[1:] >= scores[:-1]).all() else np.sort(scores)


def both_classes(targets: Values, nontargets: Values) -> tuple[np.ndarray, np.ndarray]:
    """Flat scores of each class. Error rates are undefined unless both have some."""
    targets, nontargets = as_scores(targets).ravel(), as_scores(nontargets).ravel()
    for name, scores in (("target", targets), ("non-target", nontargets)):
        if not len(scores):
            raise InputError(f"there are no {name} trials; error rates need both targets and non-targets")
    return targets, nontargets
