"""What a run leaves in its folder, once it has its scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.data.audio import read_audio
from spkrec.evaluation.results import evaluate
from spkrec.evaluation.score_files import write_scores
from spkrec.models import Model
from spkrec.models.base import Example
from spkrec.recognizer import model_files
from spkrec.recognizer.streams import apply_steps, edited_video, extract
from spkrec.reporting.job import JobLog
from spkrec.training.runner import Run


def report(
    run: Run, trials: pl.DataFrame, config: dict[str, Any], folder: Path, log: JobLog
) -> dict[str, Any]:
    """Write the model file and scores.csv, and return the metrics."""
    system, synthetic = run.gallery.system, run.corpus.synthetic
    model_files.save(replace(run.gallery, takes=None), folder / model_files.MODEL_FILE)
    marked = trials.with_columns(corpus=pl.lit("synthetic")) if synthetic else trials
    write_scores(marked, folder / "scores.csv")
    metrics = evaluate(trials, system.decision.calibrated, run.settings.p_target)
    learnt = [*system.steps.state_dict().values(), *system.model.state_dict().values()]  # type: ignore[attr-defined]
    metrics["model_bytes"] = sum(tensor.nbytes for tensor in learnt)
    if (run.settings.optimizer or run.settings.scheduler) and not (run.fitter.descents or run.fitter.reused):
        run.notes.append("no stage followed a gradient, so the optimizer and scheduler had no effect")
    notes = [*metrics.get("notes", ()), *run.notes]
    metrics |= {"synthetic": synthetic, "notes": notes, "training": run.training}
    log.results(config, metrics, run.timings, trials, run.settings.figures)
    if run.settings.figures:
        _draw_models(run, log)
    return metrics


def _draw_models(run: Run, log: JobLog) -> None:
    """Models that have pictures of their own draw the last test of an enrolled entry."""
    system, entries = run.gallery.system, run.gallery.entries
    artists = [model for model in system.model.models() if model.overrides(Model.pictures)]
    tests = [run.heard(row) for row in run.corpus.split("test") if artists and row.entry in entries]
    if not tests:
        return
    own = [row for row in tests if row.identity == tests[-1].identity]
    edits = {
        row.edit.kind: row
        for row in edited_video(system, own)
        if replace(row, edit=None, name=tests[-1].name) == tests[-1]
    }
    examples, rate = {}, system.channel.sample_rate
    for kind, row in {"genuine": tests[-1], **edits}.items():
        batch = apply_steps(system, extract(system, [row])).batches(system.device)[0]
        examples[kind] = Example(row.describe(), batch, read_audio(row, rate), rate)
    for model in artists:
        for tag, picture in model.pictures(examples, entries.index(tests[-1].entry)).items():
            log.image(tag, picture)
