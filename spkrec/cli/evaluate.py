"""The commands that read results: `evaluate` and `report`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spkrec.errors import InputError
from spkrec.files import write_json

if TYPE_CHECKING:
    import polars as pl


def evaluate(scores: Path, trials: Path | None, out: Path | None, calibrated: bool, as_json: bool) -> int:
    """Print the metrics of any tool's score file, and save them with their figures in `out`."""
    from spkrec.evaluation import results, score_files
    from spkrec.reporting.formats import METRIC_HEADER, SYNTHETIC_NOTE, metric_rows
    from spkrec.reporting.terminal import print_table

    table = score_files.read_scores(scores, trials)
    try:
        metrics = results.evaluate(table, calibrated)
    except InputError as error:
        raise InputError(f"{trials or scores}: {error}") from None
    metrics["synthetic"] = "corpus" in table and (table["corpus"] == "synthetic").any()
    if out is not None:
        _save(table, metrics, out)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_table(METRIC_HEADER, metric_rows(metrics), [SYNTHETIC_NOTE] * metrics["synthetic"])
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
