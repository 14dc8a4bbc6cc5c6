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
BLANK = "(blank)"
LABELS = ("speaker", "true_speaker", "phrase", "true_phrase", "session")  # never amounts, even in digits


def breakdown(
    trials: pl.DataFrame, column: str, calibrated: bool = False, p_target: float = 0.01
) -> dict[str, dict[str, Any]]:
    """What `evaluate` gives for each group of trials. A group that lacks a class has only its counts."""
    labels, groups = _groups(trials[column])
    claims, results = _claims(trials), {}
    for number, label in enumerate(labels):
        group = trials.filter(groups == number)
        scored = ScoredTrials(group)
        if scored.of_kind("target").any() and scored.nontarget.any():
            results[label] = evaluate(group, calibrated, p_target)
        elif len(group):
            results[label] = {"trials": len(group), "target_trials": int(scored.target.sum())}
        if len(group) and _claims(group) < claims:  # a choice among fewer names is an easier task
            results[label] |= dict.fromkeys(n for n in results[label] if n.startswith(IDENTIFICATION))
    return results


def require_columns(trials: pl.DataFrame, wanted: Sequence[str], known: Sequence[str], path: Path) -> None:
    if missing := [name for name in wanted if name not in trials]:
        raise InputError(
            f"{path}: there is no column {missing[0]!r} to break it down by; "
            f"there are {', '.join(dict.fromkeys(known))}, and --recordings adds more"
        )


def _claims(trials: pl.DataFrame) -> int:
    names = [name for name in ("speaker", "phrase") if name in trials]
    return trials.select(names).n_unique() if names else 0


def _groups(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The groups' labels, and the group (trials,) of each trial."""
    texts, places = numbered(column)
    numbers, blank = texts.cast(pl.Float64, strict=False).to_numpy(), (texts == "").to_numpy()
    amounts = column.name not in LABELS and np.isfinite(numbers[~blank]).all()
    if amounts and (~blank).sum() > MAX_NUMBERS:
        known = numbers[places][~blank[places]]
        cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="higher"))
        quarters = np.where(blank, len(cuts) + 1, np.searchsorted(cuts, numbers, side="right"))
        spans = [np.sort(numbers[quarters == quarter]) for quarter in range(len(cuts) + 1)]
        labels = [" to ".join(f"{end:g}" for end in np.unique([*span[:1], *span[-1:]])) for span in spans]
        return [*labels, BLANK], quarters[places]
    if len(texts) > MAX_GROUPS:
        raise InputError(
            f"{column.name} has {len(texts):,} values, and a breakdown takes {MAX_GROUPS} at most"
        )
    order = np.argsort(numbers) if amounts else np.arange(len(texts))
    return [text or BLANK for text in texts.gather(order)], np.argsort(order)[places]
