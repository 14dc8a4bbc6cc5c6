"""Metrics for each value of a column, such as the tests' sex, device or seconds of speech."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from spkrec.errors import InputError
from spkrec.evaluation.people import numbered
from spkrec.evaluation.results import IDENTIFICATION, evaluate
from spkrec.evaluation.scored import ScoredTrials

MAX_NUMBERS = 8  # a column with more different numbers is cut into quarters
MAX_GROUPS = 200
MIN_DIGITS = 6  # significant digits in the label of a quarter
BLANK = "(blank)"
# These columns hold names, so they are never cut into quarters, even if the names are numbers.
LABELS = ("speaker", "true_speaker", "phrase", "true_phrase", "session")


def breakdown(
    trials: pl.DataFrame, column: str, calibrated: bool = False, p_target: float = 0.01
) -> dict[str, dict[str, Any]]:
    """What `evaluate` gives for each group of trials, by the group's label.

    A group with no targets, or with no non-targets, gets only its counts.
    """
    labels, groups = _groups(trials[column])
    claims, results = _count_claims(trials), {}
    for number, label in enumerate(labels):
        group = trials.filter(groups == number)
        if group.is_empty():
            continue
        scored = ScoredTrials(group)
        if scored.of_kind("target").any() and scored.nontarget.any():
            results[label] = evaluate(group, calibrated, p_target)
        else:
            results[label] = {"trials": len(group), "target_trials": int(scored.target.sum())}
        if _count_claims(group) < claims:  # identifying among fewer names is easier, so it is not reported
            results[label] |= dict.fromkeys(n for n in results[label] if n.startswith(IDENTIFICATION))
    return results


def require_columns(trials: pl.DataFrame, wanted: Sequence[str], known: Sequence[str], path: Path) -> None:
    if missing := [name for name in wanted if name not in trials]:
        raise InputError(
            f"{path}: there is no column {missing[0]!r} to break it down by; "
            f"there are {', '.join(dict.fromkeys(known))}, and --recordings adds more"
        )


def _count_claims(trials: pl.DataFrame) -> int:
    names = [name for name in ("speaker", "phrase") if name in trials]
    return trials.select(names).n_unique() if names else 0


def _groups(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The groups' labels, and the group (trials,) of each trial."""
    texts, places = numbered(column)
    numbers, blank = texts.cast(pl.Float64, strict=False).to_numpy(), (texts == "").to_numpy()
    is_numeric = column.name not in LABELS and np.isfinite(numbers[~blank]).all()
    if is_numeric and (~blank).sum() > MAX_NUMBERS:
        known = numbers[places][~blank[places]]
        cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="higher"))
        quarters = np.where(blank, len(cuts) + 1, np.searchsorted(cuts, numbers, side="right"))
        spans = [np.sort(numbers[quarters == quarter]) for quarter in range(len(cuts) + 1)]
        return [*_span_labels(spans), BLANK], quarters[places]
    if len(texts) > MAX_GROUPS:
        raise InputError(
            f"{column.name} has {len(texts):,} values, and a breakdown takes {MAX_GROUPS} at most"
        )
    order = np.argsort(numbers) if is_numeric else np.arange(len(texts))
    return [text or BLANK for text in texts.gather(order)], np.argsort(order)[places]


def _span_labels(spans: list[np.ndarray]) -> list[str]:
    """A label such as "1.5 to 3" for each sorted array, with enough digits that no two ends look alike."""
    ends_by_span = [np.unique([*span[:1], *span[-1:]]) for span in spans]
    ends = np.concatenate(ends_by_span)
    digits = max(MIN_DIGITS, len(f"{np.abs(ends).max():.0f}"))  # a date such as 20240131 stays whole
    while len({f"{end:.{digits}g}" for end in ends}) < len(ends):
        digits += 1
    return [" to ".join(f"{end:.{digits}g}" for end in pair) for pair in ends_by_span]
