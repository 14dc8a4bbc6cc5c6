"""The summary of a sweep, built only from what its jobs left on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.evaluation.score_files import write_table
from spkrec.reporting import hparams
from spkrec.reporting.events import EventFile, html_table
from spkrec.reporting.formats import SYNTHETIC_NOTE, formatted, heading
from spkrec.reporting.pictures import as_picture
from spkrec.reporting.settings import flatten, is_number, spelled
from spkrec.reporting.sweep_figure import sweep_figure
from spkrec.reporting.sweep_jobs import SEED, Job, find_parameters, possibly_stale, read_jobs
from spkrec.reporting.sweep_rows import Row, group_rows, metric_names
from spkrec.reporting.terminal import print_table

SECTION = "0_summary"  # TensorBoard sorts its sections by name
PRINTED = ("accuracy", "eer", "min_dcf")
PRINTED_FOR_PHRASES = ("eer_impostor_correct", "eer_target_wrong", "eer_dubbed", "model_bytes")


def summarize(folder: Path) -> int:
    """Print and save the summary of a sweep, or of a single run. Returns the number of failed jobs."""
    jobs, superseded = read_jobs(folder)
    varied = find_parameters(jobs)
    parameters = [key for key in varied if key != SEED]
    rows = group_rows(jobs, parameters)
    finished = [job for job in jobs if job.failure is None]
    headline = max(finished or jobs, key=lambda job: job.record.started).record.metric
    available = metric_names(rows)
    wanted = PRINTED_FOR_PHRASES if "eer_target_wrong" in available else PRINTED
    printed = [name for name in dict.fromkeys((headline, *wanted)) if name in available]
    header, cells = _table(rows, parameters, printed)
    notes = _notes(jobs, rows, varied, superseded)
    print_table(header, cells, notes, labels=len(parameters))

    write_table(_spreadsheet(rows, parameters), folder / "summary.csv")
    synthetic = any(job.record.synthetic for job in jobs)
    with EventFile(folder / "summary", "summary", replace=True) as events:
        events.markup(f"{SECTION}/table", html_table(header, cells, notes))
        if printed:
            picture = as_picture(sweep_figure(rows, parameters, printed[0]), synthetic)
            events.picture(f"{SECTION}/figure", picture, folder / "summary.png")
        else:
            (folder / "summary.png").unlink(missing_ok=True)
    hparams.align_rows({job.folder: (flatten(job.record.config), job.record.synthetic) for job in finished})
    return len(jobs) - len(finished)


def _table(
    rows: Sequence[Row], parameters: list[str], metrics: list[str]
) -> tuple[list[str], list[list[str]]]:
    def figure(row: Row, metric: str) -> str:
        mean, interval = row.mean(metric), row.interval(metric)
        if mean is None:
            return "-"
        ends = f" [{', '.join(formatted(metric, end) for end in interval)}]" if interval else ""
        return formatted(metric, mean) + ends * (metric == metrics[0])

    def status(row: Row) -> str:
        failed = len(row.jobs) - len(row.finished)
        return f"{len(row.finished)} done" + f", {failed} failed" * bool(failed)

    cells = [[*map(row.label, parameters), *(figure(row, m) for m in metrics), status(row)] for row in rows]
    header = [*parameters, *map(heading, metrics), "jobs"]
    if metrics and all(len(row.jobs) == len(row.finished) == 1 for row in rows):
        return header[:-1], [line[:-1] for line in cells]  # the last column would say nothing
    return header, cells


def _notes(jobs: Sequence[Job], rows: Sequence[Row], varied: list[str], superseded: list[Job]) -> list[str]:
    notes = list(dict.fromkeys(note for job in jobs for note in job.metrics.get("notes", ())))
    if any(len(row.finished) > 1 for row in rows):
        notes.append("Means over seeds, with a 95 % t interval in brackets.")
    if superseded:
        notes.append(f"Older jobs left out, because the same config ran again: {len(superseded)}.")
    if invalid := sum(job.metrics.get("invalid_trials") or 0 for job in jobs):
        notes.append(f"Trials without a valid score, counted as rejections: {invalid:,}.")
    if stale := possibly_stale(jobs, superseded):
        names = ", ".join(job.folder.name for job in stale[:3]) + ", …" * (len(stale) > 3)
        notes.append(
            f"The data or the code changed, and {len(stale)} of these jobs may predate that: {names}"
        )
    if any(job.record.synthetic for job in jobs):
        notes.append(SYNTHETIC_NOTE)
    for job in (job for job in jobs if job.failure is not None):
        setting = " ".join(f"{key}={spelled(job.settings[key])}" for key in varied if key in job.settings)
        notes.append(f"{setting or job.folder.name} failed: {job.failure}")
    return notes


def _spreadsheet(rows: Sequence[Row], parameters: list[str]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}
    for key in parameters:
        numbers = all(is_number(row.setting.get(key, 0)) for row in rows)
        columns[key] = [
            row.label(key) if key in row.setting and not numbers else row.setting.get(key) for row in rows
        ]
    for metric in metric_names(rows):
        columns[metric] = [row.mean(metric) for row in rows]
        intervals = [row.interval(metric) for row in rows]
        if any(intervals):
            for end, name in enumerate(("low", "high")):
                columns[f"{metric}_{name}"] = [interval[end] if interval else None for interval in intervals]
    columns |= {
        "seeds": [len(row.finished) for row in rows],
        "failed": [len(row.jobs) - len(row.finished) for row in rows],
        "error": [
            "; ".join(dict.fromkeys(job.failure for job in row.jobs if job.failure)) or None for row in rows
        ],
        "jobs": [" ".join(job.folder.name for job in row.jobs) for row in rows],
        "corpus": ["synthetic" if row.jobs[0].record.synthetic else "recorded" for row in rows],
    }
    return pl.DataFrame(columns, strict=False)
