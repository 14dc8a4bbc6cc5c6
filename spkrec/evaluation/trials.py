"""Scoring a corpus's trials into one table."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.data.recording import Recording, Trial
from spkrec.data.store import Store
from spkrec.data.takes import Takes
from spkrec.recognizer import Gallery
from spkrec.recognizer.decisions import accepted
from spkrec.recognizer.streams import apply_steps

FIRST_COLUMNS = ("speaker", "phrase", "path", "score", "target", "kind")


def own_claims(gallery: Gallery, tests: Sequence[Recording]) -> list[Trial]:
    """Takes with the wrong video are tried only against the password that they do say."""
    enrolled = set(gallery.entries)
    return [(test.entry, index, False) for index, test in enumerate(tests) if test.entry in enrolled]


@torch.no_grad()
def score_trials(
    gallery: Gallery,
    tests: Sequence[Recording],
    takes: Takes,
    store: Store,
    listed: Sequence[Trial] | None = None,
) -> pl.DataFrame:
    """A row per trial: the `listed` ones only, or every test against everything enrolled.

    `takes` are the front ends' streams of the tests. Ranks divide them, and each gets the whole table.
    """
    entries, targets = len(gallery.entries), None
    if listed is None:
        recordings, claims = np.divmod(np.arange(len(tests) * entries), entries)
    else:
        places = {entry: place for place, entry in enumerate(gallery.entries)}
        recordings = np.array([test for _, test, _ in listed])
        claims = np.array([places[entry] for entry, _, _ in listed])
        targets = np.array([target for _, _, target in listed], dtype=bool)
    ends = np.bincount(recordings, minlength=len(tests)).cumsum()
    by_test = np.split(recordings.argsort(stable=True), ends)
    system, parts, scored = gallery.system, [], []
    batches = apply_steps(system, takes, store).batches(system.device)
    for batch in store.progress("scoring", store.ranks.share(batches)):
        trials = [by_test[test] for test in batch.labels.tolist()]
        rows = np.repeat(np.arange(len(trials)), list(map(len, trials)))
        scored.append(np.concatenate(trials))
        if len(rows):
            pairs = torch.from_numpy(np.stack([rows, claims[scored[-1]]], 1))
            parts.append(system.model(batch, pairs.to(system.device)).map(torch.Tensor.cpu))
    shares = store.ranks.gather((parts, scored))
    parts, scored = [part for own, _ in shares for part in own], [rows for _, own in shares for rows in own]
    order = torch.from_numpy(np.concatenate(scored).argsort())
    scores = Scores.concatenate(parts).map(lambda values: values[order])
    pairs = torch.from_numpy(np.stack([recordings, claims], 1))
    decisions = _decisions(gallery, takes, pairs, scores) if store.ranks.first else {}
    return _table(gallery, tests, recordings, claims, scores, targets, decisions)


def _decisions(gallery: Gallery, takes: Takes, pairs: Tensor, scores: Scores) -> dict[str, Tensor]:
    """The columns that say which trials pass each gate, and which `verify` and `identify` would accept."""
    decision, columns = gallery.system.decision, {}
    if decision.false_accept:
        columns = {f"passed_{name}": passed for name, passed in decision.passed_gates(scores).items()}
    if decision.threshold() is None:
        return columns
    verified, identified = accepted(gallery, takes, pairs, scores, [1, len(gallery.entries)])
    return columns | {"accepted": verified, "identified": identified}


def _table(
    gallery: Gallery,
    tests: Sequence[Recording],
    recordings: np.ndarray,
    entries: np.ndarray,
    scores: Scores,
    targets: np.ndarray | None,
    decisions: dict[str, Tensor],
) -> pl.DataFrame:
    def text(names: list[str], rows: Sequence[tuple]) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")

    claims = text(["speaker", "phrase"], gallery.entries)[entries]
    described = [(t.key, t.identity, t.phrase, t.edit and t.edit.kind) for t in tests]
    truths = text(["path", "true_speaker", "true_phrase", "edit"], described)
    if any(test.start is not None or test.end is not None for test in tests):
        spans = pl.DataFrame(
            [(t.start, t.end) for t in tests], dict.fromkeys(["start", "end"], pl.Float64), orient="row"
        )
        truths = truths.hstack(spans)
    phrases = gallery.has_phrases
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
    reported = gallery.system.decision.report(scores.value)
    columns = {"score": reported, "valid": scores.valid, **scores.parts, **decisions}
    measured = [pl.Series(name, values.numpy(), nan_to_null=True) for name, values in columns.items()]
    table = claims.hstack(truths[recordings]).with_columns(
        *measured, recording=recordings, target=target, kind=kind
    )
    return table.select(*FIRST_COLUMNS, pl.exclude(*FIRST_COLUMNS, "edit"))
