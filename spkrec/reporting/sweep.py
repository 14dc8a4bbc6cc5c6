"""The summary of a sweep, built only from what its jobs left on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.evaluation.score_files import write_table
from spkrec.reporting import hparams
from spkrec.reporting.events import EventFile, remove_events
from spkrec.reporting.formats import SYNTHETIC_NOTE, formatted, heading, leading_metrics
from spkrec.reporting.job import metric_tag
from spkrec.reporting.pictures import as_picture
from spkrec.reporting.settings import is_number, spelled
from spkrec.reporting.sweep_figure import sweep_figure
from spkrec.reporting.sweep_jobs import SEED, Job, find_parameters, possibly_stale, read_jobs
from spkrec.reporting.sweep_rows import Row, group_rows, metric_names, standings, standings_note
from spkrec.reporting.sweep_scalars import write_lines
from spkrec.reporting.tables import Table

SECTION = "0_summary"  # TensorBoard sorts its sections by name


def summarize(folder: Path) -> int:
    """Print and save the summary of a sweep, or of a single run. Returns the number of failed jobs."""
    jobs, superseded = read_jobs(folder)
    varied = find_parameters(jobs)
    parameters = [key for key in varied if key != SEED]
    rows = group_rows(jobs, parameters)
    finished = [job for job in jobs if job.failure is None]
    headline = max(finished or jobs, key=lambda job: job.record.started).record.metric
    printed = leading_metrics(headline, metric_names(rows))
    headline = printed[0] if printed else headline
    marks = standings([row.estimates.get(headline) for row in rows], headline)
    notes = [*_interval_notes(rows, headline, marks), *_notes(jobs, varied, superseded)]
    table = _table(rows, parameters, printed, marks, notes)
    table.print()

    write_table(_spreadsheet(rows, parameters, marks), folder / "summary.csv")
    remove_events(folder / "summary", "summary", recursive=True)
    with EventFile(folder / "summary", "summary") as events:
        events.table(f"{SECTION}/table", table)
        if printed:
            synthetic = any(job.record.synthetic for job in jobs)
            picture = as_picture(sweep_figure(rows, parameters, headline), synthetic)
            events.picture(f"{SECTION}/0_figure", picture, folder / "summary.png")
            write_lines(folder / "summary", SECTION, rows, parameters, headline)
        else:
            (folder / "summary.png").unlink(missing_ok=True)
        if varied and finished:
            settings = {job.folder: {**job.settings, "synthetic": job.record.synthetic} for job in finished}
            tags = {name: metric_tag(name) for name in (*printed, *metric_names(rows))}
            hparams.write_columns(events, settings, varied, tags)
    return len(jobs) - len(finished)


def _table(
    rows: Sequence[Row], parameters: list[str], metrics: list[str], marks: list[str], notes: list[str]
) -> Table:
    columns = [(key, [row.label(key) for row in rows]) for key in parameters]
    for name in metrics:
        cells = [
            formatted(name, r.mean(name), r.interval(name) if name == metrics[0] else None) for r in rows
        ]
        columns.append((heading(name), cells))
    if not (metrics and all(len(row.jobs) == len(row.finished) == 1 for row in rows)):
        columns.append(("jobs", list(map(_status, rows))))
    if any(marks):
        columns.append(("", marks))
    header, cells_by_column = zip(*columns, strict=True)
    return Table(header, list(zip(*cells_by_column, strict=True)), notes, labels=len(parameters))


def _status(row: Row) -> str:
    done, failed = len(row.finished), len(row.jobs) - len(row.finished)
    return f"{done} done, {failed} failed" if failed else f"{done} done"


def _interval_notes(rows: Sequence[Row], metric: str, marks: list[str]) -> list[str]:
    """Notes on what the table's means, brackets and marks stand for."""
    notes, covered = [], []
    bracketed = [row.estimates[metric] for row in rows if row.interval(metric)]
    if bracketed and all(estimate.draws is not None for estimate in bracketed):
        covered.append("speakers")
    if any(len(estimate.by_seed) > 1 for estimate in bracketed):
        covered.append("seeds")
    if any(len(row.finished) > 1 for row in rows):
        notes.append("Figures are means over seeds.")
    if covered:
        notes.append(f"In brackets: 95 % intervals over {' and '.join(covered)}.")
    if "tied" in marks:
        notes.append(standings_note(metric))
    if unchanged := sum(row.seeds_change_nothing for row in rows):
        where = "" if unchanged == len(rows) else f" in {unchanged} of the {len(rows)} rows"
        copies = sum(job.record.same_as is not None for row in rows for job in row.finished)
        spared = f" Jobs that took another seed's results and were not computed: {copies}." if copies else ""
        notes.append(f"The seeds changed nothing{where}, so they add no evidence.{spared}")
    return notes


def _notes(jobs: Sequence[Job], varied: list[str], superseded: list[Job]) -> list[str]:
    """The jobs' own notes, and warnings of jobs that were left out, are out of date or failed."""
    notes = list(dict.fromkeys(note for job in jobs for note in job.metrics.get("notes", ())))
    if superseded:
        notes.append(f"Older jobs left out, because the same config ran again: {len(superseded)}.")
    if invalid := sum(job.metrics.get("invalid_trials") or 0 for job in jobs):
        notes.append(f"Trials without a valid score, counted as rejections: {invalid:,}.")
    if stale := possibly_stale(jobs, superseded):
        names = ", ".join(job.folder.name for job in stale[:3]) + (", …" if len(stale) > 3 else "")
        notes.append(
            f"The data or the code changed, and {len(stale)} of these jobs may predate that: {names}"
        )
    if (versions := len({job.record.code_key for job in jobs if job.failure is None})) > 1:
        notes.append(f"These jobs come from {versions} versions of spkrec's code or of its libraries.")
    if any(job.record.synthetic for job in jobs):
        notes.append(SYNTHETIC_NOTE)
    for job in (job for job in jobs if job.failure is not None):
        setting = " ".join(f"{key}={spelled(job.settings[key])}" for key in varied if key in job.settings)
        notes.append(f"{setting or job.folder.name} failed: {job.failure}")
    return notes


def _spreadsheet(rows: Sequence[Row], parameters: list[str], marks: list[str]) -> pl.DataFrame:
    """The table of summary.csv."""
    columns: dict[str, list[Any]] = {}
    for key in parameters:
        if all(is_number(row.setting[key]) for row in rows if key in row.setting):
            columns[key] = [row.setting.get(key) for row in rows]
        else:
            columns[key] = [row.label(key) if key in row.setting else None for row in rows]
    for metric in metric_names(rows):
        columns[metric] = [row.mean(metric) for row in rows]
        intervals = [row.interval(metric) for row in rows]
        if any(intervals):
            for end, name in enumerate(("low", "high")):
                columns[f"{metric}_{name}"] = [interval[end] if interval else None for interval in intervals]
    columns |= {
        "standing": [mark or None for mark in marks],
        "seeds": [len(row.finished) for row in rows],
        "failed": [len(row.jobs) - len(row.finished) for row in rows],
        "error": [
            "; ".join(dict.fromkeys(job.failure for job in row.jobs if job.failure)) or None for row in rows
        ],
        "jobs": [" ".join(job.folder.name for job in row.jobs) for row in rows],
        "corpus": ["synthetic" if row.jobs[0].record.synthetic else "recorded" for row in rows],
    }
    return pl.DataFrame(columns, strict=False)
