"""From a table of scored trials to the figures in metrics.json."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spkrec import metrics
from spkrec.metrics.arrays import both_classes
from spkrec.metrics.identification import fraction

PHRASE_KINDS = ("impostor_correct", "target_wrong", "impostor_wrong")
DERIVED_KINDS = ("dubbed", "frozen", "shifted")
NONTARGET_KINDS = ("impostor", *PHRASE_KINDS, *DERIVED_KINDS)
GATE_PREFIX = "passed_"
PART_SUFFIX = "_score"  # of the columns that hold parts of the score
EDIT_SCORE = "sync_score"  # the score file's column for judging edited takes, as `score` judges the others
REVERSED_EER = 0.6


@dataclass(frozen=True)
class Grid:
    """Unaltered trials in which every recording meets every claim once."""

    trials: np.ndarray  # (recordings, claims), row numbers in the table
    identification: metrics.Identification


class ScoredTrials:
    """A table of trials as arrays (trials,). Only the columns `score` and `target` must exist."""

    def __init__(self, table: pl.DataFrame):
        self.table = table
        self.target = self.flags("target")
        self.score = self.scores("score")
        self.unaltered = ~self._kind_in(*DERIVED_KINDS)

    def flags(self, column: str) -> np.ndarray:
        return self.table[column].cast(pl.Boolean).fill_null(False).to_numpy()

    def scores(self, column: str) -> np.ndarray:
        """A column of scores, -inf where it is missing or the trial is invalid."""
        values = self.table[column].cast(pl.Float64).to_numpy()
        valid = ~np.isnan(values)
        if "valid" in self.table:
            valid &= self.flags("valid")
        return values if valid.all() else np.where(valid, values, -np.inf)

    def of_kind(self, kind: str) -> np.ndarray:
        """A mask. Without a `kind` column, every non-target is an impostor."""
        if kind == "target":
            return self.target & self.unaltered
        if kind == "impostor" and "kind" not in self.table:
            return ~self.target
        return self._kind_in(kind) & ~self.target

    @cached_property
    def nontarget(self) -> np.ndarray:
        return ~self.target & self.unaltered

    @cached_property
    def parts(self) -> dict[str, bool]:
        """The columns of score parts, and whether each has any value: one that is turned off has none."""
        names = [name for name in self.table.columns if name.endswith(PART_SUFFIX)]
        return {name: bool(np.isfinite(self.scores(name)).any()) for name in names}

    def judge(self, kind: str) -> str:
        """The column by which targets are told from this kind of trial."""
        return EDIT_SCORE if kind in DERIVED_KINDS and self.parts.get(EDIT_SCORE) else "score"

    @cached_property
    def speakers(self) -> np.ndarray | None:
        """Claimed speakers, numbered in the order of their names."""
        return _numbers(self.table["speaker"]) if "speaker" in self.table else None

    @cached_property
    def grid(self) -> Grid | None:
        tests = next((name for name in ("recording", "path") if name in self.table), None)
        if self.speakers is None or tests is None or not self.unaltered.any():
            return None
        claims = self.speakers
        if "phrase" in self.table:
            phrases = _numbers(self.table["phrase"])
            claims = claims.astype(np.int64) * (int(phrases.max()) + 1) + phrases
        columns = _renumbered(claims[self.unaltered])
        rows = _renumbered(_numbers(self.table[tests])[self.unaltered])
        shape = int(rows.max()) + 1, int(columns.max()) + 1
        if math.prod(shape) != len(rows):
            return None
        trials = np.full(shape, -1, dtype=np.int32)
        trials[rows, columns] = np.flatnonzero(self.unaltered)
        if trials.min() < 0:
            return None
        return Grid(trials, metrics.Identification.of(self.score[trials], self.target[trials]))

    def claim_names(self, grid: Grid) -> list[str]:
        """One name for each column of the grid."""
        claims = self.table.select(name for name in ("speaker", "phrase") if name in self.table)
        return [" / ".join(str(part) for part in claim if part) for claim in claims[grid.trials[0]].rows()]

    def _kind_in(self, *kinds: str) -> np.ndarray:
        present = self._kinds_present.intersection(kinds)
        if not present:
            return np.zeros(len(self.table), dtype=bool)
        return self.table["kind"].is_in(present).fill_null(False).to_numpy()

    @cached_property
    def _kinds_present(self) -> set[str]:
        return set(self.table["kind"].unique()) if "kind" in self.table else set()


def evaluate(trials: pl.DataFrame, calibrated: bool = False, p_target: float = 0.01) -> dict[str, Any]:
    """Every figure that the columns allow, as fractions; None where there are no trials for one.

    `calibrated` says that the scores are natural-log likelihood ratios.
    """
    scored = ScoredTrials(trials)
    results = {
        **_identification(scored),
        **_verification(scored, calibrated, p_target),
        **_by_kind(scored),
        **_decisions(scored),
        "trials": len(trials),
        "target_trials": int(scored.target.sum()),
        "invalid_trials": int(np.isneginf(scored.score).sum()),
    }
    return {name: _json_ready(value) for name, value in results.items()}


def sign_looks_reversed(trials: pl.DataFrame, results: dict[str, Any]) -> bool:
    """Whether targets score lower than non-targets by far more than chance allows, as distances do."""
    if results["eer_interpolated"] < REVERSED_EER:
        return False
    scored = ScoredTrials(trials)  # invalid targets rank last too, whatever the sign
    classes = [scored.score[kind & (scored.score > -np.inf)] for kind in (scored.target, scored.nontarget)]
    return all(map(len, classes)) and metrics.eer_interpolated(*classes) >= REVERSED_EER


def _identification(scored: ScoredTrials) -> dict[str, Any]:
    accuracy, interval, open_set = None, None, metrics.OpenSetRates(None, None, None, None)
    if scored.grid is not None and scored.speakers is not None:
        trials, answers = scored.grid.trials, scored.grid.identification
        true_speakers = scored.speakers[trials[0]][answers.truth[answers.known]]
        accuracy = answers.accuracy()
        interval = metrics.rate_interval(answers.correct[answers.known], true_speakers)
        if "identified" in scored.table:
            open_set = answers.open_set(scored.flags("identified")[trials])
    rates = {f"open_set_{name}": rate for name, rate in open_set._asdict().items()}
    return {"accuracy": accuracy, "accuracy_interval": interval, **rates}


def _verification(scored: ScoredTrials, calibrated: bool, p_target: float) -> dict[str, Any]:
    classes = both_classes(scored.score[scored.of_kind("target")], scored.score[scored.nontarget])
    roc = metrics.Roc.of(*classes).hull()
    interval = None
    if scored.speakers is not None:
        keep = slice(None) if scored.unaltered.all() else scored.unaltered
        interval = metrics.eer_interval(scored.score[keep], scored.target[keep], scored.speakers[keep])
    return {
        "eer": roc.eer(),
        "eer_interval": interval,
        "eer_interpolated": metrics.eer_interpolated(*classes),
        "min_dcf": roc.min_dcf(p_target),
        "act_dcf": metrics.actual_dcf(*classes, p_target) if calibrated else None,
        "min_cllr": roc.min_cllr(),
        "cllr": metrics.cllr(*classes) if calibrated else None,
    }


def _by_kind(scored: ScoredTrials) -> dict[str, float | None]:
    def eer(column: str, kind: str) -> float | None:
        mask = scored.of_kind(kind)
        if not mask.any() or not scored.parts.get(column, True):
            return None
        scores = scored.scores(column)
        return metrics.eer(scores[scored.of_kind("target")], scores[mask])

    rates = {f"eer_{kind}": eer(scored.judge(kind), kind) for kind in (*PHRASE_KINDS, *DERIVED_KINDS)}
    for column in ("score", *scored.parts):
        rates |= {f"{column.removesuffix(PART_SUFFIX)}_eer_{k}": eer(column, k) for k in DERIVED_KINDS}
    return rates


def _decisions(scored: ScoredTrials) -> dict[str, float | None]:
    """Error rates at the stored thresholds, and how much of each kind every gate lets through."""
    kinds = {kind: scored.of_kind(kind) for kind in ("target", *NONTARGET_KINDS)}
    errors = {"miss_rate": kinds["target"], "false_accept_rate": scored.nontarget}
    errors |= {f"false_accept_{kind}": kinds[kind] for kind in NONTARGET_KINDS}
    rates: dict[str, float | None] = dict.fromkeys(errors)
    if "accepted" in scored.table:
        wrong = (scored.flags("accepted") & (scored.score > -np.inf)) != scored.target
        rates = {name: fraction(wrong[mask]) for name, mask in errors.items()}
    for gate in (name for name in scored.table.columns if name.startswith(GATE_PREFIX)):
        passed = scored.flags(gate)
        rates |= {f"{gate}_{kind}": fraction(passed[mask]) for kind, mask in kinds.items()}
    return rates


def _numbers(column: pl.Series) -> np.ndarray:
    """Number the values of a column in sorted order, so that no result depends on the order of rows."""
    if column.dtype.is_integer() and not column.has_nulls():
        return _renumbered(column.to_numpy())
    if column.dtype not in (pl.String, pl.Categorical):
        column = column.cast(pl.String)
    column = column.fill_null("")
    ordered = pl.Enum(column.unique().cast(pl.String).sort())
    return column.cast(ordered).to_physical().cast(pl.Int32).to_numpy()


def _renumbered(values: np.ndarray) -> np.ndarray:
    """Integers (N,) replaced by their dense ranks from 0."""
    if values.min() < 0 or values.max() > len(values):
        return np.unique(values, return_inverse=True)[1]
    used = np.zeros(int(values.max()) + 1, dtype=bool)  # a table spares the sort
    used[values] = True
    return (used.cumsum(dtype=np.int32) - 1)[values]


def _json_ready(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
