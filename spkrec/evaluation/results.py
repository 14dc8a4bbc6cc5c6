"""From a table of scored trials to the figures in metrics.json."""

import functools
import math
from typing import Any

import numpy as np
import polars as pl

from spkrec import metrics
from spkrec.evaluation.measures import Detection, TrialSet
from spkrec.evaluation.scored import DERIVED_KINDS, NONTARGET_KINDS, PART_SUFFIX, PHRASE_KINDS, ScoredTrials
from spkrec.metrics import Estimate, Measure

Measures = dict[str, Measure | None]  # None where there are no trials for one

GATE_PREFIX = "passed_"  # of the columns that say which trials passed a gate
REVERSED_EER = 0.6  # from here up, the scores' sign is probably wrong
IDENTIFICATION = ("accuracy", *(f"open_set_{name}" for name in metrics.OpenSetRates._fields))
ALWAYS_WITH_INTERVAL = ("accuracy", "eer")  # their keys exist even where the interval is None


def evaluate(trials: pl.DataFrame, calibrated: bool = False, p_target: float = 0.01) -> dict[str, Any]:
    """Every figure that the columns allow, as fractions; None where there are no trials for one.

    `calibrated` says that the scores are natural-log likelihood ratios.
    """
    return with_intervals(measure(ScoredTrials(trials), calibrated, p_target))


def measure(scored: ScoredTrials, calibrated: bool = False, p_target: float = 0.01) -> Measures:
    """The figures of `evaluate`, with the draws from which intervals and comparisons follow."""
    kinds = {kind: TrialSet(scored.of_kind(kind), scored.bootstrap) for kind in ("target", *NONTARGET_KINDS)}
    nontargets = kinds["impostor"]  # usually all of them, and then their draws are computed only once
    if not np.array_equal(nontargets.mask, scored.nontarget):
        nontargets = TrialSet(scored.nontarget, scored.bootstrap)
    return {
        **_identification(scored),
        **_verification(Detection(scored.score, kinds["target"], nontargets), calibrated, p_target),
        **_by_kind(scored, kinds),
        **_decisions(scored, kinds, nontargets),
        "trials": Measure(len(scored.table)),
        "target_trials": Measure(int(scored.target.sum())),
        "invalid_trials": Measure(int(np.isneginf(scored.score).sum())),
    }


def with_intervals(measures: Measures) -> dict[str, Any]:
    """Plain values, each followed by NAME_interval if it has one."""
    results: dict[str, Any] = {}
    for name, found in measures.items():
        results[name], interval = None, None
        if found is not None and math.isfinite(found.value):
            results[name], interval = found.value, Estimate({0: found}).interval()
        if interval or name in ALWAYS_WITH_INTERVAL:
            results[f"{name}_interval"] = list(interval) if interval else None
    return results


def sign_looks_reversed(trials: pl.DataFrame, results: dict[str, Any]) -> bool:
    """Whether targets score lower than non-targets by far more than chance allows, as distances do."""
    if results["eer_interpolated"] < REVERSED_EER:
        return False
    # Invalid targets rank last whatever the sign, so look again at the valid scores alone.
    scored = ScoredTrials(trials)
    classes = [scored.score[kind & (scored.score > -np.inf)] for kind in (scored.target, scored.nontarget)]
    return all(map(len, classes)) and metrics.eer_interpolated(*classes) >= REVERSED_EER


def _identification(scored: ScoredTrials) -> Measures:
    measures: Measures = dict.fromkeys(IDENTIFICATION)
    if scored.grid is None or scored.bootstrap is None:
        return measures
    grid, answers = scored.grid.trials, scored.grid.identification
    # The draws weight a recording by the person who speaks in it, whoever it is taken for.
    bootstrap = scored.bootstrap.of_speakers_in(grid[np.arange(len(grid)), answers.truth])
    known, unknown = TrialSet(answers.known, bootstrap), TrialSet(~answers.known, bootstrap)
    measures["accuracy"] = known.share(answers.correct)
    if "identified" in scored.table:
        named = answers.named(scored.flags("identified")[grid])
        measures["open_set_accuracy"] = known.share(named & answers.correct)
        measures["open_set_miss_rate"] = known.share(~named)
        measures["open_set_confusion_rate"] = known.share(named & ~answers.correct)
        measures["open_set_false_accept_rate"] = unknown.share(named)
    return measures


def _verification(detection: Detection, calibrated: bool, p_target: float) -> Measures:
    return {
        "eer": detection.eer(),
        "eer_interpolated": detection.eer_interpolated,
        "min_dcf": detection.min_dcf(p_target),
        "act_dcf": detection.act_dcf(p_target) if calibrated else None,
        "min_cllr": detection.min_cllr(),
        "cllr": detection.cllr() if calibrated else None,
    }


def _by_kind(scored: ScoredTrials, kinds: dict[str, TrialSet]) -> Measures:
    """The EER against each kind of non-target, and that of each score column against edited takes."""

    @functools.cache
    def eer(column: str, kind: str) -> Measure | None:
        has_values = column == "score" or scored.parts[column]
        if not kinds[kind].count or not has_values:
            return None
        return Detection(scored.scores(column), kinds["target"], kinds[kind]).eer()

    rates = {
        f"eer_{kind}": eer(scored.column_against(kind), kind) for kind in (*PHRASE_KINDS, *DERIVED_KINDS)
    }
    for column in ("score", *scored.parts):
        rates |= {f"{column.removesuffix(PART_SUFFIX)}_eer_{k}": eer(column, k) for k in DERIVED_KINDS}
    return rates


def _decisions(scored: ScoredTrials, kinds: dict[str, TrialSet], nontargets: TrialSet) -> Measures:
    """Error rates at the stored thresholds, and how much of each kind every gate lets through."""
    errors = {"miss_rate": kinds["target"], "false_accept_rate": nontargets}
    errors |= {f"false_accept_{kind}": kinds[kind] for kind in NONTARGET_KINDS}
    rates: Measures = dict.fromkeys(errors)
    if "accepted" in scored.table:
        wrong = (scored.flags("accepted") & (scored.score > -np.inf)) != scored.target
        rates = {name: trials.share(wrong) for name, trials in errors.items()}
    for gate in (name for name in scored.table.columns if name.startswith(GATE_PREFIX)):
        passed = scored.flags(gate)
        rates |= {f"{gate}_{kind}": trials.share(passed) for kind, trials in kinds.items()}
    return rates
