"""Scoring a corpus's trials into one table."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl
import torch

from spkrec.batch import Batch, Scores
from spkrec.data.recording import Recording, Trial
from spkrec.data.takes import Takes
from spkrec.recognizer import System

FIRST_COLUMNS = ("speaker", "phrase", "path", "score", "target", "kind")


def own_claims(system: System, tests: Sequence[Recording]) -> list[Trial]:
    """Takes with the wrong video are tried only against the password that they do say."""
    enrolled = set(system.entries)
    return [(test.entry, index, False) for index, test in enumerate(tests) if test.entry in enrolled]


@torch.no_grad()
def score_trials(
    system: System,
    tests: Sequence[Recording],
    takes: Takes,
    listed: Sequence[Trial] | None = None,
    progress: Callable[[Sequence[Batch]], Iterable[Batch]] = iter,
) -> pl.DataFrame:
    """A row per trial: the `listed` ones only, or every test against everything enrolled."""
    entries, targets = len(system.entries), None
    if listed is None:
        recordings, claims = np.divmod(np.arange(len(tests) * entries), entries)
    else:
        places = {entry: place for place, entry in enumerate(system.entries)}
        recordings = np.array([test for _, test, _ in listed])
        claims = np.array([places[entry] for entry, _, _ in listed])
        targets = np.array([target for _, _, target in listed], dtype=bool)
    ends = np.bincount(recordings, minlength=len(tests)).cumsum()
    by_test = np.split(recordings.argsort(stable=True), ends)
    parts, scored = [], []
    for batch in progress(takes.batches(system.device)):
        trials = [by_test[test] for test in batch.labels.tolist()]
        rows = np.repeat(np.arange(len(trials)), list(map(len, trials)))
        scored.append(np.concatenate(trials))
        if len(rows):
            pairs = torch.from_numpy(np.stack([rows, claims[scored[-1]]], 1))
            parts.append(system.model(batch, pairs.to(system.device)).map(torch.Tensor.cpu))
    order = torch.from_numpy(np.concatenate(scored).argsort())
    scores = Scores.concatenate(parts).map(lambda values: values[order])
    return _table(system, tests, recordings, claims, scores, targets)


def _table(
    system: System,
    tests: Sequence[Recording],
    recordings: np.ndarray,
    entries: np.ndarray,
    scores: Scores,
    targets: np.ndarray | None,
) -> pl.DataFrame:
    def text(names: list[str], rows: Sequence[tuple]) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")

    claims = text(["speaker", "phrase"], system.entries)[entries]
    described = [(t.name, t.identity, t.phrase, t.edit and t.edit.kind) for t in tests]
    truths = text(["path", "true_speaker", "true_phrase", "edit"], described)
    if any(test.start is not None or test.end is not None for test in tests):
        spans = pl.DataFrame(
            [(t.start, t.end) for t in tests], dict.fromkeys(["start", "end"], pl.Float64), orient="row"
        )
        truths = truths.hstack(spans)
    phrases = system.entries[0][1] is not None
    speaker = pl.col("speaker") == pl.col("true_speaker")
    phrase = pl.col("phrase").eq_missing(pl.col("true_phrase")) | (not phrases)
    target = speaker & phrase if targets is None else pl.lit(pl.Series(targets))
    kind = (
        pl.when(pl.col("edit").is_not_null()).then(pl.col("edit"))
        .when(target).then(pl.lit("target"))
        .when(not phrases).then(pl.lit("impostor"))
        .when(speaker).then(pl.lit("target_wrong"))
        .when(phrase).then(pl.lit("impostor_correct"))
        .otherwise(pl.lit("impostor_wrong"))
    )  # fmt: skip
    decision = system.decision
    columns = {"score": decision.report(scores.value), "valid": scores.valid, **scores.parts}
    if decision.false_accept:
        columns |= {f"passed_{name}": passed for name, passed in decision.gates(scores).items()}
    if decision.threshold() is not None:
        columns |= {
            "accepted": decision.accepts(scores),
            "identified": decision.accepts(scores, len(system.entries)),
        }
    measured = [pl.Series(name, values.numpy(), nan_to_null=True) for name, values in columns.items()]
    table = claims.hstack(truths[recordings]).with_columns(
        *measured, recording=recordings, target=target, kind=kind
    )
    return table.select(*FIRST_COLUMNS, pl.exclude(*FIRST_COLUMNS, "edit"))
