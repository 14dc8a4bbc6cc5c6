"""A table of scored trials as arrays."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from spkrec import metrics
from spkrec.evaluation.people import People, numbered, people_of

PHRASE_KINDS = ("impostor_correct", "target_wrong", "impostor_wrong")
DERIVED_KINDS = ("dubbed", "frozen", "shifted")  # takes whose video was edited; all others are "unaltered"
NONTARGET_KINDS = ("impostor", *PHRASE_KINDS, *DERIVED_KINDS)
PART_SUFFIX = "_score"  # of the columns that hold parts of the score
EDIT_SCORE = "sync_score"  # the column that is meant to reject edited takes, if the model has it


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
        """A mask (trials,) of one kind of trial. Without a `kind` column, every non-target is an impostor."""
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
        """For each column of a score part, whether it has any value. A part that is turned off has none."""
        names = [name for name in self.table.columns if name.endswith(PART_SUFFIX)]
        return {name: bool(np.isfinite(self.scores(name)).any()) for name in names}

    def column_against(self, kind: str) -> str:
        """The score column that tells targets from this kind of trial."""
        return EDIT_SCORE if kind in DERIVED_KINDS and self.parts.get(EDIT_SCORE) else "score"

    @cached_property
    def people(self) -> People | None:
        return people_of(self.table, self.target) if "speaker" in self.table else None

    @cached_property
    def bootstrap(self) -> metrics.Bootstrap | None:
        return metrics.Bootstrap(*self.people) if self.people else None

    @cached_property
    def grid(self) -> Grid | None:
        """The trials as a grid for identification. None unless every recording meets every claim once."""
        tests = next((name for name in ("recording", "path") if name in self.table), None)
        if "speaker" not in self.table or tests is None or not self.unaltered.any():
            return None
        claims = _numbers(self.table["speaker"])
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
        if trials.min() < 0:  # some pair is missing, and another is there twice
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


def _numbers(column: pl.Series) -> np.ndarray:
    """Number the values of a column in sorted order, so that no result depends on the order of rows."""
    if column.dtype.is_integer() and not column.has_nulls():
        return _renumbered(column.to_numpy())
    return numbered(column)[1]


def _renumbered(values: np.ndarray) -> np.ndarray:
    """Integers (N,) replaced by their dense ranks from 0."""
    if values.min() < 0 or values.max() > len(values):
        return np.unique(values, return_inverse=True)[1]
    used = np.zeros(int(values.max()) + 1, dtype=bool)  # a table spares the sort
    used[values] = True
    return (used.cumsum(dtype=np.int32) - 1)[values]
