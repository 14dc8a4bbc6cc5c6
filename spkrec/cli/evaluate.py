"""The commands that read results: `evaluate` and `report`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spkrec.errors import InputError
from spkrec.files import write_json

if TYPE_CHECKING:
    import polars as pl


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
    p_target: float = 0.01,
    columns: str | None = None,
    trial_columns: str | None = None,
) -> int:
    """Print the metrics of any tool's score file, and save them with their figures in `out`."""
    from spkrec.evaluation import results, score_files
    from spkrec.reporting.formats import METRIC_HEADER, SYNTHETIC_NOTE, metric_rows
    from spkrec.reporting.terminal import print_table

    if not 0 < p_target < 1:
        raise InputError(f"--p-target must lie between 0 and 1, such as 0.05, not {p_target:g}")
    if trial_columns and trials is None:
        raise InputError("--trial-columns names the columns of --trials, which is not given")
    table = score_files.read_scores(scores, trials, columns, trial_columns)
    try:
        metrics = results.evaluate(table, calibrated, p_target)
    except InputError as error:
        raise InputError(f"{trials or scores}: {error}") from None
    metrics["p_target"] = p_target
    metrics["synthetic"] = "corpus" in table and (table["corpus"] == "synthetic").any()
    if out is not None:
        _save(table, metrics, out)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_table(METRIC_HEADER, metric_rows(metrics), [SYNTHETIC_NOTE] * metrics["synthetic"])
    if results.sign_looks_reversed(table, metrics):
        print(REVERSED_NOTE, file=sys.stderr)
    return 0


def report(sweep: Path) -> int:
    """Rebuild the summary of a sweep. The status is 1 if any of its jobs failed."""
    from spkrec.reporting.sweep import summarize

    return int(summarize(sweep) > 0)


def _save(table: "pl.DataFrame", metrics: dict[str, Any], out: Path) -> None:
    from spkrec.evaluation.results import ScoredTrials
    from spkrec.reporting.detection import detection_figures
    from spkrec.reporting.pictures import as_picture

    if (out / "job.json").exists():
        raise InputError(f"{out}: is the folder of a run, whose metrics.json would be lost; choose another")
    try:
        write_json(out / "metrics.json", metrics)
        for name, figure in detection_figures(ScoredTrials(table)).items():
            as_picture(figure, metrics["synthetic"]).save(out / f"{name}.png")
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror})") from None
