"""Who is claimed and who speaks in each trial, whatever names a list gives them."""

from typing import NamedTuple

import numpy as np
import polars as pl


class People(NamedTuple):
    names: list[str]
    claimed: np.ndarray  # (trials,), places in `names`
    speaking: np.ndarray  # (trials,)


def people_of(trials: pl.DataFrame, target: np.ndarray) -> People:
    """Names that target trials join are one person, who is called by the first of their claimed names.

    Without `true_speaker`, a test that is nobody's target counts as a person of its own.
    """
    claims, claimed = numbered(trials["speaker"])
    voice = next(
        (name for name in ("true_speaker", "path", "recording") if _is_whole(trials, name)), "speaker"
    )
    voices, speaking = numbered(trials[voice])
    if voice in ("path", "recording"):
        voices = "(speaker of " + voices + ")"  # a model 7 and a test 7 are not the same person
    names = pl.concat([claims, voices]).unique(maintain_order=True)
    places = voices.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy()
    firsts = _first_of_group(len(names), claimed[target], places[speaking[target]])
    kept, person = np.unique(firsts, return_inverse=True)
    person = person.astype(np.min_scalar_type(len(kept)))
    return People(names.gather(kept).to_list(), person[claimed], person[places][speaking])


def numbered(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The values as sorted text, and each row's place (N,) among them, whatever the order of the rows."""
    if column.dtype not in (pl.String, pl.Categorical):
        column = column.cast(pl.String)
    column = column.fill_null("")
    names = column.unique().cast(pl.String).sort()
    return names, column.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy()


def _is_whole(trials: pl.DataFrame, column: str) -> bool:
    return column in trials and not trials[column].has_nulls()


def _first_of_group(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest that the edges (E,) lead to from it."""
    firsts = np.arange(count)
    while (firsts[left] != firsts[right]).any():
        ends = firsts[left], firsts[right]
        np.minimum.at(firsts, np.maximum(*ends), np.minimum(*ends))
        while (firsts[firsts] != firsts).any():
            firsts = firsts[firsts]
    return firsts
