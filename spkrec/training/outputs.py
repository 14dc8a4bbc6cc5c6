"""What a run leaves in its folder, once it has its scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import torch

from spkrec.data.audio import read_audio
from spkrec.evaluation.draw_files import DRAWS_FILE, write_draws
from spkrec.evaluation.recording_files import RECORDINGS_FILE
from spkrec.evaluation.results import measure, with_intervals
from spkrec.evaluation.score_files import write_table
from spkrec.evaluation.scored import ScoredTrials
from spkrec.evaluation.worst import worst_tables
from spkrec.models import Model
from spkrec.models.base import Example, frame_period
from spkrec.recognizer import model_files
from spkrec.recognizer.streams import apply_steps, edited_video, extract
from spkrec.reporting import projector
from spkrec.reporting.job import JobLog
from spkrec.training.runner import Run

WORST = 10  # speakers and recordings, for TensorBoard


def report(run: Run, trials: pl.DataFrame, folder: Path, log: JobLog) -> dict[str, Any]:
    """Write the model file, the scores and what follows from them, and return the metrics."""
    system, synthetic, settings = run.gallery.system, run.corpus.synthetic, run.settings
    model_files.save(replace(run.gallery, takes=None), folder / model_files.MODEL_FILE)
    marked = trials.with_columns(corpus=pl.lit("synthetic")) if synthetic else trials
    write_table(marked, folder / "scores.csv")
    tests = _described_tests(run)
    write_table(tests, folder / RECORDINGS_FILE)
    scored = ScoredTrials(trials)
    measures = measure(scored, system.decision.calibrated, settings.p_target)
    write_draws(measures, folder / DRAWS_FILE)
    metrics = with_intervals(measures)
    learnt = [*system.steps.state_dict().values(), *system.model.state_dict().values()]  # type: ignore[attr-defined]
    metrics["model_bytes"] = sum(tensor.nbytes for tensor in learnt)
    if (settings.optimizer or settings.scheduler) and not (run.fitter.descents or run.fitter.reused):
        run.notes.append("no stage followed a gradient, so the optimizer and scheduler had no effect")
    metrics |= {"synthetic": synthetic, "notes": run.notes, "training": run.training}
    log.results(metrics, run.timings, scored, settings.figures)
    log.worst(worst_tables(scored, WORST))
    if settings.figures:
        _draw_models(run, log)
        _show_vectors(run, tests, folder)
    return metrics


def _described_tests(run: Run) -> pl.DataFrame:
    """A row for each test, with all that its manifest says of it."""
    pairs = zip(run.corpus.recordings, run.corpus.probes, strict=True)
    rows, probes = zip(*(pair for pair in pairs if pair[0].split == "test"), strict=True)
    texts = {
        "path": [row.key for row in rows],
        "true_speaker": [row.identity for row in rows],
        "session": [row.session for row in rows],
    }
    seconds = {"seconds": [probe.seconds for probe in probes], "speech_seconds": _speech_seconds(run)}
    own = {*texts, *seconds, "score", "target", "kind", "valid", "accepted", "recording", "corpus"}
    extra = {
        f"manifest_{name}" if name in own else name: [row.extra.get(name) or None for row in rows]
        for name in dict.fromkeys(name for row in rows for name in row.extra)
    }
    columns = [pl.Series(name, values, pl.String) for name, values in texts.items()]
    columns += [pl.Series(name, values, pl.Float64).round(3) for name, values in seconds.items()]
    return pl.DataFrame(columns + [pl.Series(name, values, pl.String) for name, values in extra.items()])


def _speech_seconds(run: Run) -> list[float | None]:
    """Of the frames that the front end kept. Unknown where it gives one vector for a recording."""
    takes, stream = run.takes["test"], run.gallery.system.speech_stream
    lengths = takes.lengths(stream)
    longest = next(shard for shard in takes.shards if int(lengths.argmax()) in shard.rows)
    period = frame_period(longest.stored(stream))
    return (lengths.double() * period).tolist() if period < torch.inf else [None] * len(lengths)


def _show_vectors(run: Run, tests: pl.DataFrame, folder: Path) -> None:
    """The tests' vectors as the model reads them, if it reads any. Of many, some speakers' are shown."""
    system = run.gallery.system
    by_speaker = tests.with_row_index("place of test").sort("true_speaker", "path")
    by_speaker = by_speaker.group_by("true_speaker", maintain_order=True).head(projector.MAX_OF_A_SPEAKER)
    shown = by_speaker.head(projector.MAX_POINTS)
    takes = apply_steps(system, run.takes["test"].select(shown["place of test"].to_list()), run.store)
    read = dict.fromkeys(stream for part in system.model.parts() for stream in part.streams)
    vectors, order = [], []
    for shard in takes.shards:
        single = [stream.values[:, 0] for stream in map(shard.stream, read) if stream.values.shape[1] == 1]
        if not single:
            return
        vectors.append(torch.cat(single, 1))
        order += shard.rows
    if len({part.shape[1] for part in vectors}) == 1:  # else a shard's takes merely had one frame each
        labels = shown[order].select(
            pl.col("true_speaker").alias("speaker"), pl.exclude("place of test", "true_speaker")
        )
        name = "tests_synthetic" if run.corpus.synthetic else "tests"
        projector.write_vectors(folder, torch.cat(vectors).float().numpy(), labels, name)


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
