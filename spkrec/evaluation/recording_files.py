"""What is known of each test recording, in a table beside the scores."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from spkrec.errors import InputError
from spkrec.evaluation.breakdown import require_columns
from spkrec.evaluation.keys import respelt
from spkrec.evaluation.score_files import column_names, read_scores, read_text_columns
from spkrec.lists.columns import SCORES, heading

RECORDINGS_FILE = "test_recordings.csv"
RECORDINGS = SCORES._replace(
    roles=("path",),
    required=("path",),
    header_roles=1,
    orders=(),
    expected="expected a header with a `path` column, and a row for each test",
    naming="a header line",
)


def read_detailed_scores(
    path: Path,
    by: Sequence[str],
    recordings: Path | None = None,
    key: Path | None = None,
    columns: str | None = None,
    key_columns: str | None = None,
) -> pl.DataFrame:
    """`read_scores`, with the columns `by` from the scores, the key or a table of the test recordings.

    That table is `recordings`, or else the one that a run left beside its scores.
    """
    trials = read_scores(path, key, columns, key_columns, more=[heading(name) for name in by])
    missing = [name for name in map(heading, by) if name not in trials]
    if not missing:
        return trials
    known = column_names(path, SCORES, columns)
    if recordings or path.with_name(RECORDINGS_FILE).exists():
        recordings = recordings or path.with_name(RECORDINGS_FILE)
        known += column_names(recordings, RECORDINGS)
        trials = _with_details(trials, path, read_text_columns(recordings, RECORDINGS, missing), recordings)
    require_columns(trials, missing, known, path)
    return trials


def _with_details(trials: pl.DataFrame, path: Path, details: pl.DataFrame, source: Path) -> pl.DataFrame:
    """The trials, with the columns of each test's row in `details`. `path` and `source` are their files."""
    if "path" not in trials:
        raise InputError(f"{path}: names no test recordings, so {source} cannot describe them")
    details = details.unique(maintain_order=True)
    twice = details["path"].filter(details["path"].is_duplicated())
    if len(twice):
        raise InputError(f"{source}: describes {twice[0]} in two ways")
    tests = respelt(trials["path"], details["path"], source, path).to_frame()
    if not tests["path"].is_in(details["path"].implode()).any():
        raise InputError(f"{source}: describes none of the tests in {path}, such as {trials['path'][0]}")
    return trials.hstack(tests.join(details, on="path", how="left", maintain_order="left").drop("path"))
