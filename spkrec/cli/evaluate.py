"""The commands that read results: `evaluate` and `report`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from spkrec.errors import InputError
from spkrec.evaluation import results
from spkrec.evaluation.breakdown import breakdown
from spkrec.evaluation.recording_files import read_detailed_scores
from spkrec.evaluation.score_files import write_table
from spkrec.evaluation.scored import ScoredTrials
from spkrec.evaluation.worst import worst_tables
from spkrec.files import write_json
from spkrec.lists.columns import heading
from spkrec.reporting.error_tables import breakdown_sheet, breakdown_table, worst_table
from spkrec.reporting.formats import METRIC_HEADER, SYNTHETIC_NOTE, metric_rows
from spkrec.reporting.sweep_jobs import Job
from spkrec.reporting.tables import Table

P_TARGET = 0.01  # where neither the command nor a run sets one
REVERSED_NOTE = (
    "note: these scores are far worse than chance, so their sign looks reversed; "
    "higher must mean more alike, so negate distances"
)


def evaluate(
    scores: Path,
    trials: Path | None,
    out: Path | None,
    calibrated: bool,
    as_json: bool,
    p_target: float | None = None,
    columns: str | None = None,
    trial_columns: str | None = None,
    by: Sequence[str] = (),
    recordings: Path | None = None,
    worst: int | None = None,
) -> int:
    """Print the metrics of a run or of any tool's score file, and save them with their figures in `out`."""
    check_options(p_target, trials, trial_columns, out)
    if worst is not None and worst < 1:
        raise InputError(f"--worst takes a number of rows from 1 up, not {worst}")
    if recordings and not by:
        raise InputError("--recordings holds the columns for --by, which is not given")
    if scores.is_dir():  # a run's own settings apply, so that the figures are those of its metrics.json
        job = Job.read(scores)
        calibrated, p_target = calibrated or job.calibrated, p_target or job.p_target
    scores, p_target = _score_file(scores), p_target or P_TARGET
    table = read_detailed_scores(scores, by, recordings, trials, columns, trial_columns)
    scored = ScoredTrials(table)
    try:
        metrics = results.with_intervals(results.measure(scored, calibrated, p_target))
    except InputError as error:
        raise InputError(f"{trials or scores}: {error}") from None
    metrics["p_target"] = p_target
    metrics["synthetic"] = "corpus" in table and (table["corpus"] == "synthetic").any()
    groups = {name: breakdown(table, name, calibrated, p_target) for name in map(heading, by)}
    worst_by_name = worst_tables(scored, worst) if worst else {}
    if worst and not worst_by_name:
        raise InputError(f"{scores}: names no speakers or recordings, so --worst has nothing to list")
    if groups:
        metrics["by"] = groups
    for name, rows in worst_by_name.items():  # Polars writes -inf as null, since JSON has no infinity
        metrics[name] = json.loads(rows.write_json())
    if out is not None:
        with writing_to(out):
            write_json(out / "metrics.json", metrics)
            _save_figures(scored, metrics["synthetic"], out)
            for name, rows in worst_by_name.items():
                write_table(rows, out / f"{name}.csv")
            if groups:
                sheets = [breakdown_sheet(name, found) for name, found in groups.items()]
                write_table(pl.concat(sheets, how="diagonal_relaxed"), out / "breakdown.csv")
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        Table(METRIC_HEADER, metric_rows(metrics), [SYNTHETIC_NOTE] if metrics["synthetic"] else []).print()
        for column, found in groups.items():
            print()
            breakdown_table(column, found).print()
        for rows in worst_by_name.values():
            print()
            worst_table(rows).print()
    if results.sign_looks_reversed(table, metrics):
        print(REVERSED_NOTE, file=sys.stderr)
    return 0


def report(sweep: Path) -> int:
    """Rebuild the summary of a sweep. The status is 1 if any of its jobs failed."""
    from spkrec.reporting.sweep import summarize  # `evaluate` can do without matplotlib

    return int(summarize(sweep) > 0)


def check_options(
    p_target: float | None, key: Path | None, key_columns: str | None, out: Path | None
) -> None:
    """Refuse bad values of the options that `evaluate` and `compare` share."""
    if p_target is not None and not 0 < p_target < 1:
        raise InputError(f"--p-target must lie between 0 and 1, such as 0.05, not {p_target:g}")
    if key_columns and key is None:
        raise InputError("--trial-columns names the columns of --trials, which is not given")
    if out is not None and (out / "job.json").exists():
        raise InputError(f"{out}: is the folder of a run, whose results would be lost; choose another")


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turn a failure to write in the folder `out` into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror})") from None


def _score_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not (path / "scores.csv").exists():
        raise InputError(f"{path}: holds no scores.csv; give a score file, or the folder of one finished job")
    return path / "scores.csv"


def _save_figures(scored: ScoredTrials, synthetic: bool, out: Path) -> None:
    from spkrec.reporting.detection import detection_figures
    from spkrec.reporting.pictures import as_picture

    for name, figure in detection_figures(scored).items():
        as_picture(figure, synthetic).save(out / f"{name}.png")
