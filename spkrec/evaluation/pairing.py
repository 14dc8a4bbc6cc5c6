"""Putting two systems' scores on the very same trials."""

from pathlib import Path

import polars as pl

from spkrec.errors import InputError
from spkrec.evaluation.keys import first_trial, keyed
from spkrec.lists.tables import LINE

NAMING = ("speaker", "phrase", "path")
DESCRIBING = (*NAMING, "enrolment", "recording", "true_speaker", "true_phrase", "kind", "target")
SAME_LIST = "to compare them on the trials that they share, list those in --trials"


def on_trials_of(reference: pl.DataFrame, source: Path, table: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The scores and decisions of `table`, with the rows and names of `reference`.

    The two must list the same trials. `source` and `path` are their files, for messages.
    """
    if len(table) != len(reference):
        raise InputError(f"{path} has {len(table):,} trials and {source} has {len(reference):,}; {SAME_LIST}")
    if "path" in table or "path" in reference:
        listed = _as_listed(reference).select(name for name in NAMING if name in reference)
        table = _as_listed(table).drop("recording", strict=False)
        if not _has_phrases(listed) or not _has_phrases(table):
            listed = listed.drop("phrase", strict=False)
        try:
            table = keyed(table, path, listed.with_row_index(LINE, 1), source, lines=False)
        except InputError as error:
            raise InputError(f"{error}; {SAME_LIST}") from None
    disputed = table.filter(table["target"] != reference["target"])
    if len(disputed) and "path" not in table:
        raise InputError(f"{path} and {source} name no trials, and their labels differ line by line")
    if len(disputed):
        raise InputError(f"{path} and {source} disagree on whether {first_trial(disputed)} is a target")
    own = table.drop(*DESCRIBING, LINE, strict=False)
    return reference.select(name for name in DESCRIBING if name in reference).hstack(own)


def _has_phrases(trials: pl.DataFrame) -> bool:
    return "phrase" in trials and trials["phrase"].is_not_null().any()


def _as_listed(trials: pl.DataFrame) -> pl.DataFrame:
    """The trials with their own names: for VoxCeleb, `speaker` is the enrolment file again."""
    return trials.with_columns(speaker="enrolment") if "enrolment" in trials else trials
