"""Giving each trial of a key its score. A key is a trial list that says which trials are targets."""

from pathlib import Path

import polars as pl

from spkrec.errors import InputError
from spkrec.lists.names import Names, split_key
from spkrec.lists.tables import LINE

TRIAL = ("speaker", "phrase", "path", "recording")  # the columns that tell one trial from another


def keyed(
    scores: pl.DataFrame, path: Path, trials: pl.DataFrame, key: Path, lines: bool = True
) -> pl.DataFrame:
    """The key's `trials`, in its order, each with its row of `scores`. Names match as they do in a run.

    `path` and `key` are the files of the two tables, for messages. Those cite a line of the key unless
    `lines` is false.
    """
    for table, file in ((scores, path), (trials, key)):
        if "path" not in table or ("speaker" in scores and "speaker" not in table):
            raise InputError(
                f"{file}: needs an enrolment and a test name on each line to match the two files"
            )
    on = [name for name in TRIAL if name in scores and name in trials]
    trials = trials.drop("score", strict=False)
    if "speaker" not in on and "speaker" in trials:  # as in spoofing detection, which scores a test alone
        pairs = trials.select("speaker", "path").unique()
        if pairs["path"].is_duplicated().any():
            raise InputError(f"{path}: needs an enrolment name on each line, since {key} tries a test twice")
    scores = scores.drop(name for name in trials.columns if name in scores and name not in on)
    if scores.select(on).equals(trials.select(on)):
        return trials.hstack(scores.drop(on))
    trials = trials.with_columns(
        respelt(trials[name], scores[name], path, key) for name in ("speaker", "path") if name in on
    )
    joined = (
        trials.lazy()
        .join(scores.lazy(), on=on, how="left", nulls_equal=True)
        .collect(engine="streaming")
        .sort(LINE)
    )
    # Published lists repeat some trials, and so do the scores made from them.
    repeats = joined[LINE].diff().eq_missing(0)
    if repeats.any():
        conflicts = joined.filter(repeats & (pl.col("score") != pl.col("score").shift()))
        if len(conflicts):
            raise InputError(f"{path}: has different scores for the trial {first_trial(conflicts)}")
        joined = joined.filter(~repeats)
    missing = joined.filter(pl.col("score").is_null())
    if len(missing):
        place = f" on line {missing[LINE][0]}" if lines else ""
        raise InputError(
            f"{path}: has no score for {len(missing)} of the {len(trials)} trials in {key}, "
            f"such as {first_trial(missing)}{place}"
        )
    return joined


def respelt(listed: pl.Series, scored: pl.Series, path: Path, key: Path) -> pl.Series:
    """The `listed` names, spelt as in `scored`. A name that has no match there stays as it is.

    `path` is the file of `scored`, and `key` that of `listed`, for messages.
    """
    asked, known = (names.unique().drop_nulls().to_list() for names in (listed, scored))
    if set(asked) <= set(known):
        return listed
    names = Names(known)
    spellings: dict[str, str] = {}
    sides: dict[str, str] = {}
    for name in sorted(asked):
        try:
            place = names.find(name)
        except InputError as error:
            raise InputError(f"{key}: {error} in {path}") from None
        spellings[name] = name if place is None else known[place]
        _, _, side = split_key(name)
        if side and sides.setdefault(spellings[name], side) != side:
            raise InputError(f"{path}: needs a `side` column, since {key} has two sides of {spellings[name]}")
    return listed.cast(pl.String).replace(spellings).cast(pl.Categorical)


def first_trial(table: pl.DataFrame) -> str:
    """The names in the table's first row, for a message."""
    return "`" + " ".join(str(table[name][0]) for name in ("speaker", "path") if name in table) + "`"
