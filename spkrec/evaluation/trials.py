"""Scoring a corpus's trials into one table."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor

from spkrec.batch import Batch, Scores
from spkrec.data.recording import Corpus, Recording, Trial
from spkrec.data.store import Store
from spkrec.data.takes import Takes
from spkrec.errors import InputError
from spkrec.recognizer import Gallery
from spkrec.recognizer.decisions import accepted
from spkrec.recognizer.streams import apply_steps

FIRST_COLUMNS = ("speaker", "phrase", "path", "score", "target", "kind")
KINDS = ("target", "impostor", "target_wrong", "impostor_correct", "impostor_wrong")
MAX_UNLISTED = 20_000_000  # trials of every test against every entry
TRIALS_AT_ONCE = 1 << 20


def refuse_too_many_trials(corpus: Corpus) -> None:
    tests, entries = len(corpus.split("test")), len({row.entry for row in corpus.split("enroll")})
    if corpus.trials is None and tests * entries > MAX_UNLISTED:
        raise InputError(
            f"{tests:,} tests against {entries:,} entries would be {tests * entries:,} trials, and the limit "
            f"is {MAX_UNLISTED:,}; list the trials that you want in a file, and give it as data.trials"
        )


def own_claims(gallery: Gallery, tests: Sequence[Recording]) -> list[Trial]:
    """A trial for each edited take, against its own entry alone. The right voice is then a non-target."""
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

    `takes` are the front ends' streams of the tests. The ranks divide the scoring, and only the first
    rank's table has the decisions.
    """
    entries, targets = len(gallery.entries), None
    if listed is None:
        recordings, claims = np.divmod(np.arange(len(tests) * entries, dtype=np.int32), entries)
    else:
        places = {entry: place for place, entry in enumerate(gallery.entries)}
        recordings = np.array([test for _, test, _ in listed], dtype=np.int32)
        claims = np.array([places[entry] for entry, _, _ in listed], dtype=np.int32)
        targets = np.array([target for _, _, target in listed], dtype=bool)
    scores = _scores(gallery, takes, store, recordings, claims)
    decision = gallery.system.decision
    columns = {"score": decision.report(scores.value), "valid": scores.valid, **scores.parts}
    if decision.false_accept:
        columns |= {f"passed_{name}": passed for name, passed in decision.passed_gates(scores).items()}
    if store.ranks.first and decision.threshold() is not None:
        pairs = torch.from_numpy(np.stack([recordings, claims], 1))
        tried = [1, entries]  # verification tries one entry, and identification all of them
        columns["accepted"], columns["identified"] = accepted(gallery, takes, pairs, scores, tried)
    return _table(gallery, tests, recordings, claims, targets, columns)


def _scores(
    gallery: Gallery, takes: Takes, store: Store, recordings: np.ndarray, claims: np.ndarray
) -> Scores:
    """Scores (trials,) of test recordings[i] against entry claims[i]."""
    system = gallery.system
    ends = np.bincount(recordings, minlength=len(takes.rows)).cumsum()
    by_test = np.split(recordings.argsort(stable=True).astype(np.int32), ends)  # each test's trials

    def score(batch: Batch) -> Iterator[tuple[Tensor, Scores]]:
        """The numbers of a batch's trials and their scores, in chunks. Its labels number the tests."""
        by_row = [by_test[test] for test in batch.labels.tolist()]
        rows = np.repeat(np.arange(len(by_row)), list(map(len, by_row)))
        trials = np.concatenate(by_row)
        for first in range(0, len(trials), TRIALS_AT_ONCE):
            part = slice(first, first + TRIALS_AT_ONCE)
            pairs = torch.from_numpy(np.stack([rows[part], claims[trials[part]]], 1)).to(system.device)
            yield torch.from_numpy(trials[part]), system.model(batch, pairs).map(Tensor.cpu)

    batches = store.ranks.share(apply_steps(system, takes, store).batches(system.device))
    found = [part for batch in store.progress("scoring", batches) for part in score(batch)]
    found = [part for share in store.ranks.gather(found) for part in share]
    _, example = found[0]
    scores = example.map(lambda values: values.new_empty(len(recordings)))
    while found:  # popping frees each chunk once it is copied
        trials, part = found.pop()
        scores.value[trials], scores.valid[trials] = part.value, part.valid
        for name, values in part.parts.items():
            scores.parts[name][trials] = values
    return scores


def _table(
    gallery: Gallery,
    tests: Sequence[Recording],
    recordings: np.ndarray,
    entries: np.ndarray,
    targets: np.ndarray | None,
    columns: dict[str, Tensor],
) -> pl.DataFrame:
    """The table of scores.csv. Without `targets`, a trial is a target where the claim is the truth."""

    def text(names: list[str], rows: Sequence[tuple]) -> pl.DataFrame:
        """As categories, which take 4 bytes a trial where text takes 16 or more."""
        return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row").cast(pl.Categorical)

    claims = text(["speaker", "phrase"], gallery.entries)[entries]
    described = [(t.key, t.identity, t.phrase, t.edit and t.edit.kind) for t in tests]
    truths = text(["path", "true_speaker", "true_phrase", "edit"], described)
    if any(test.start is not None or test.end is not None for test in tests):
        spans = [(test.start, test.end) for test in tests]
        truths = truths.hstack(pl.DataFrame(spans, dict.fromkeys(["start", "end"], pl.Float64), orient="row"))
    has_phrases = gallery.has_phrases
    right_speaker = pl.col("speaker") == pl.col("true_speaker")
    right_phrase = pl.col("phrase").eq_missing(pl.col("true_phrase")) | (not has_phrases)
    target = right_speaker & right_phrase if targets is None else pl.lit(pl.Series(targets))
    named = {kind: pl.lit(kind, pl.Categorical) for kind in KINDS}
    kind = (
        pl.when(pl.col("edit").is_not_null()).then(pl.col("edit"))
        .when(target).then(named["target"])
        .when(not has_phrases).then(named["impostor"])
        .when(right_speaker).then(named["target_wrong"])
        .when(right_phrase).then(named["impostor_correct"])
        .otherwise(named["impostor_wrong"])
    )  # fmt: skip
    measured = [pl.Series(name, values.numpy(), nan_to_null=True) for name, values in columns.items()]
    table = claims.hstack(truths[recordings]).with_columns(
        *measured, recording=recordings, target=target, kind=kind
    )
    return table.select(*FIRST_COLUMNS, pl.exclude(*FIRST_COLUMNS, "edit"))
