"""Who is claimed and who speaks in each trial, whatever names a list gives them."""

from typing import NamedTuple

import numpy as np
import polars as pl


class People(NamedTuple):
    names: list[str]
    claimed: np.ndarray  # (trials,), the index in `names` of the person who is claimed
    speaking: np.ndarray  # (trials,), and of the person who really speaks


def people_of(trials: pl.DataFrame, target: np.ndarray) -> People:
    """The people behind the trials' names, from the target flags (trials,).

    A target trial shows that its two names are one person, who is called by their first claimed name.
    Without `true_speaker`, a test that is nobody's target counts as a person of its own.
    """
    claims, claimed = numbered(trials["speaker"])
    complete = [name for name in ("true_speaker", "path", "recording") if _is_complete(trials, name)]
    voice_column = complete[0] if complete else "speaker"
    voices, speaking = numbered(trials[voice_column])
    if voice_column in ("path", "recording"):
        voices = "(speaker of " + voices + ")"  # a model 7 and a test 7 are not the same person
    # The claims come first, so `claimed` indexes `names` as it is. `places` has each voice's index there.
    names = pl.concat([claims, voices]).unique(maintain_order=True)
    places = voices.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy()
    firsts = _first_of_group(len(names), claimed[target], places[speaking[target]])
    kept, person = np.unique(firsts, return_inverse=True)
    person = person.astype(np.min_scalar_type(len(kept)))
    return People(names.gather(kept).to_list(), person[claimed], person[places][speaking])


def numbered(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """A column's distinct values as sorted text, and the index (N,) of each row's value among them."""
    if column.dtype not in (pl.String, pl.Categorical):
        column = column.cast(pl.String)
    column = column.fill_null("")
    names = column.unique().cast(pl.String).sort()
    return names, column.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy()


def _is_complete(trials: pl.DataFrame, column: str) -> bool:
    return column in trials and not trials[column].has_nulls()


def _first_of_group(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(count,): the lowest node of each node's connected component. Edge e joins left[e] and right[e]."""
    firsts = np.arange(count)
    while (firsts[left] != firsts[right]).any():
        ends = firsts[left], firsts[right]
        np.minimum.at(firsts, np.maximum(*ends), np.minimum(*ends))
        while (firsts[firsts] != firsts).any():
            firsts = firsts[firsts]
    return firsts
