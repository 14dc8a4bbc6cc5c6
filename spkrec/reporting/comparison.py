"""Systems side by side on the same trials, from runs, sweeps and score files."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.errors import InputError
from spkrec.evaluation.pairing import on_trials_of
from spkrec.evaluation.results import measure
from spkrec.evaluation.scored import ScoredTrials
from spkrec.metrics import Estimate, Measure, difference
from spkrec.reporting.det import Curve
from spkrec.reporting.formats import higher_is_better
from spkrec.reporting.sweep_jobs import SEED, find_parameters, read_jobs
from spkrec.reporting.sweep_rows import group_rows

ALL_PAIRS_UP_TO = 6  # systems; more are each compared with the best


@dataclass
class Contender:
    """One system, with a score file for each of its seeds."""

    name: str
    files: dict[int, Path]
    calibrated: bool = False
    p_target: float | None = None
    synthetic: bool = False
    estimates: dict[str, Estimate] = field(default_factory=dict)
    curve: Curve | None = None  # of its first seed

    def metrics(self) -> dict[str, Any]:
        """Each metric's mean over seeds, and its interval as NAME_interval, as in metrics.json."""
        found: dict[str, Any] = {}
        for name, estimate in self.estimates.items():
            found[name] = estimate.value
            if interval := estimate.interval():
                found[f"{name}_interval"] = list(interval)
        return found


def find_contenders(paths: Sequence[Path], calibrated: bool) -> tuple[list[Contender], list[str]]:
    """A system for each file or run, and for each row of a sweep. Also notes on the jobs left out."""
    contenders, notes = [], []
    for path, name in zip(paths, _short_names(paths), strict=True):
        if not path.is_dir():
            contenders.append(Contender(name, {0: path}, calibrated))
            continue
        jobs, _ = read_jobs(path)
        if all(job.failure for job in jobs):
            raise InputError(f"{path}: has no results ({jobs[-1].failure})")
        notes += [f"Left out {job.folder.name}: {job.failure}" for job in jobs if job.failure]
        parameters = [key for key in find_parameters(jobs) if key != SEED]
        rows = group_rows(jobs, parameters)
        for row in (row for row in rows if row.finished):
            words = [name] if len(paths) > 1 or len(rows) == 1 else []
            if len(rows) > 1:
                words.append(row.name(parameters))
            first = row.finished[0]
            files = {job.seed: job.folder / "scores.csv" for job in row.finished}
            contenders.append(
                Contender(" ".join(words), files, first.calibrated, first.p_target, first.record.synthetic)
            )
    return contenders, notes


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart. A run's scores.csv goes by its folder."""
    places = [path.resolve() for path in paths]
    if len(set(places)) < len(places):
        return [f"{place.name} ({number})" for number, place in enumerate(places, 1)]
    parts = [(place.parent if place.name == "scores.csv" else place).parts for place in places]
    for length in range(1, max(map(len, parts)) + 1):
        names = ["/".join(part[-length:]) for part in parts]
        if len(set(names)) == len(names):
            return names
    return list(map(str, paths))


def score(contenders: Sequence[Contender], read: Callable[[Path], pl.DataFrame], p_target: float) -> None:
    """Fill in each contender's estimates and curve.

    The first contender's seeds set the trial lists, of which there are several if the seed draws the
    split. Every other contender must have been run on each of those lists, and on no other.
    """
    lists: list[tuple[pl.DataFrame, Path]] = []  # each with the file that it came from
    for contender in contenders:
        measures: dict[str, dict[int, Measure]] = {}
        met = set()  # indices in `lists`
        for seed, path in sorted(contender.files.items()):
            trials = read(path)
            contender.synthetic |= "corpus" in trials and bool((trials["corpus"] == "synthetic").any())
            place, trials = _paired(trials, path, lists, may_add=contender is contenders[0])
            met.add(place)
            scored = ScoredTrials(trials)
            try:
                found = measure(scored, contender.calibrated, p_target)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            for name, one in found.items():
                if one is not None and math.isfinite(one.value):
                    measures.setdefault(name, {})[seed] = one
            if contender.curve is None:
                contender.curve = Curve.of(
                    scored.score[scored.of_kind("target")], scored.score[scored.nontarget]
                )
        if unmet := [source for place, (_, source) in enumerate(lists) if place not in met]:
            raise InputError(
                f"{contender.name} was not run on the trials of {unmet[0]}; give it the same seeds"
            )
        contender.estimates = {name: Estimate(by_seed) for name, by_seed in measures.items()}


def _paired(
    trials: pl.DataFrame, path: Path, lists: list[tuple[pl.DataFrame, Path]], may_add: bool
) -> tuple[int, pl.DataFrame]:
    """The index of the list that has these same trials, and the trials in that list's order.

    Trials that match no list become a new one if `may_add`, and are otherwise refused.
    """
    refusals = []
    for place, (reference, source) in enumerate(lists):
        try:
            return place, on_trials_of(reference, source, trials, path)
        except InputError as error:
            refusals.append(error)
    if not may_add:
        raise refusals[0]
    lists.append((trials, path))
    return len(lists) - 1, trials


def ranked(contenders: Sequence[Contender], metric: str) -> list[Contender]:
    """The contenders that have the metric, best first."""
    known = [contender for contender in contenders if metric in contender.estimates]
    return sorted(known, key=lambda one: one.estimates[metric].value, reverse=higher_is_better(metric))


def differences(contenders: Sequence[Contender], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each metric and pair of systems, with a minus b and its interval.

    Among many systems, each is paired only with the one that is best by the first metric.
    """
    pairs = list(itertools.combinations(contenders, 2))
    if len(contenders) > ALL_PAIRS_UP_TO:
        best = ranked(contenders, metrics[0])[0]
        pairs = [(contender, best) for contender in contenders if contender is not best]
    rows = []
    for metric, (a, b) in itertools.product(metrics, pairs):
        if metric in a.estimates and metric in b.estimates:
            first, second = a.estimates[metric], b.estimates[metric]
            low, high = difference(first, second) or (None, None)
            gap = first.value - second.value
            rows.append(
                {"a": a.name, "b": b.name, "metric": metric, "difference": gap, "low": low, "high": high}
            )
    return rows
