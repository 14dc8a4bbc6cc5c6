"""The speakers and recordings that cause most errors, at the threshold of equal error rates."""

import numpy as np
import polars as pl

from spkrec.evaluation.people import numbered
from spkrec.evaluation.scored import ScoredTrials
from spkrec.metrics.bootstrap import ratio
from spkrec.metrics.roc import equal_error_threshold


def worst_tables(scored: ScoredTrials, most: int) -> dict[str, pl.DataFrame]:
    """`worst_speakers` and `worst_recordings`, as far as the trials name those, with up to `most` rows.

    Rows are sorted by `error_share`: the mean of their share of all misses and of all false accepts. Rows
    without an error are left out.
    """
    targets = scored.of_kind("target")
    threshold = equal_error_threshold(scored.score[targets], scored.score[scored.nontarget])
    accepted = (scored.score >= threshold) & (scored.score > -np.inf)
    missed = np.flatnonzero(targets & ~accepted)  # the trials' numbers
    let_in = np.flatnonzero(scored.nontarget & accepted)
    tables = {}
    if scored.people:
        tables["worst_speakers"] = _speakers(scored, targets, missed, let_in, most)
    if "path" in scored.table:
        tables["worst_recordings"] = _recordings(scored, targets, missed, let_in, most)
    return tables


def _speakers(
    scored: ScoredTrials, targets: np.ndarray, missed: np.ndarray, let_in: np.ndarray, most: int
) -> pl.DataFrame:
    assert scored.people
    names, claimed, speaking = scored.people
    people_by_column = {
        "target_trials": claimed[targets],
        "misses": claimed[missed],
        "impostors_let_in": claimed[let_in],
        "accepted_as_impostor": speaking[let_in],
    }
    counts = {name: np.bincount(people, minlength=len(names)) for name, people in people_by_column.items()}
    blame = _error_share(counts["misses"], counts["impostors_let_in"] + counts["accepted_as_impostor"])
    rows = _highest(blame, most)
    columns = {name: values[rows] for name, values in {"error_share": blame, **counts}.items()}
    return pl.DataFrame({"speaker": pl.Series(names).gather(rows), **columns})


def _recordings(
    scored: ScoredTrials, targets: np.ndarray, missed: np.ndarray, let_in: np.ndarray, most: int
) -> pl.DataFrame:
    paths, tests = numbered(scored.table["path"])
    misses, false_accepts = (np.bincount(tests[errors], minlength=len(paths)) for errors in (missed, let_in))
    blame = _error_share(misses, false_accepts)
    rows = _highest(blame, most)
    shown = np.zeros(len(paths), dtype=bool)
    shown[rows] = True
    columns = {"path": paths.gather(rows), "error_share": blame[rows]}
    columns |= {"misses": misses[rows], "false_accepts": false_accepts[rows]}
    for mask, role, sign in ((targets, "target", 1), (scored.nontarget, "rival", -1)):
        # Of each recording, the lowest target trial and the highest of the others.
        trials = np.flatnonzero(mask & shown[tests])
        trials = trials[np.argsort(sign * scored.score[trials], kind="stable")]
        found, first = np.unique(tests[trials], return_index=True)
        trial_of = dict(zip(found.tolist(), trials[first].tolist(), strict=True))
        chosen = pl.Series([trial_of.get(row) for row in rows.tolist()], dtype=pl.Int64)
        if "speaker" in scored.table:
            columns[role] = scored.table["speaker"].gather(chosen).cast(pl.String)
        columns[f"{role}_score"] = scored.table["score"].gather(chosen)
    return pl.DataFrame(columns)


def _error_share(misses: np.ndarray, false_accepts: np.ndarray) -> np.ndarray:
    shares = [ratio(errors, errors.sum()) for errors in (misses, false_accepts) if errors.any()]
    return np.mean(shares, 0) if shares else np.zeros(len(misses))


def _highest(blame: np.ndarray, most: int) -> np.ndarray:
    """The indices of the `most` highest values, highest first, without those that are 0."""
    rows = np.argsort(-blame, kind="stable")[:most]
    return rows[blame[rows] > 0]
