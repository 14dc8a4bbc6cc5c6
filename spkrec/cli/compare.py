"""`spkrec compare`: runs, sweeps and score files on the same trials."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from spkrec.cli.evaluate import P_TARGET, check_options, writing_to
from spkrec.errors import InputError
from spkrec.evaluation.score_files import read_scores, write_table
from spkrec.files import write_json
from spkrec.reporting.comparison import Contender, differences, find_contenders, ranked, score
from spkrec.reporting.comparison_tables import differences_table, systems_table
from spkrec.reporting.det import overlaid
from spkrec.reporting.error_tables import spread_out
from spkrec.reporting.formats import SYNTHETIC_NOTE, heading, leading_metrics, paper_heading
from spkrec.reporting.paper import DASHES, save_for_paper
from spkrec.reporting.sweep_figure import sweep_figure
from spkrec.reporting.sweep_jobs import SEED, find_parameters, read_jobs
from spkrec.reporting.sweep_rows import group_rows

DIFFERENCE_COLUMNS = dict.fromkeys(("a", "b", "metric"), pl.String()) | dict.fromkeys(
    ("difference", "low", "high"), pl.Float64()
)


def compare(
    systems: list[Path],
    trials: Path | None,
    out: Path | None,
    calibrated: bool,
    as_json: bool,
    p_target: float | None,
    columns: str | None,
    trial_columns: str | None,
    names: list[str],
    metrics: list[str],
) -> int:
    check_options(p_target, trials, trial_columns, out)
    contenders, notes = find_contenders(systems, calibrated)
    _rename(contenders, names)
    if p_target is None:  # that of the first run, if any system is a run
        p_target = next((contender.p_target for contender in contenders if contender.p_target), P_TARGET)

    def read(path: Path) -> pl.DataFrame:
        """--columns describes only the score files on the command line, and not a run's own."""
        return read_scores(path, trials, columns if path in systems else None, trial_columns)

    score(contenders, read, p_target)
    shown = _shown(contenders, metrics)
    synthetic = any(contender.synthetic for contender in contenders)
    notes += _notes(contenders, shown, p_target)
    if synthetic:
        notes.append(SYNTHETIC_NOTE)
    results: dict[str, Any] = {
        "systems": [{"name": contender.name, **contender.metrics()} for contender in contenders],
        "differences": differences(contenders, shown),
        "p_target": p_target,
        "synthetic": synthetic,
        "notes": notes,
    }
    # Among several systems, the differences in every metric would fill pages.
    tabled = shown if metrics or len(contenders) == 2 else shown[:1]
    gaps = [row for row in results["differences"] if row["metric"] in tabled]
    if out is not None:
        with writing_to(out):
            _save_tables(contenders, shown, gaps, results, out)
            _save_figures(contenders, systems, shown[0], synthetic, out)
    if as_json:
        print(json.dumps(results, indent=2))
        return 0
    systems_table(contenders, shown, heading, notes).print()
    if gaps:
        print()
        differences_table(gaps, heading, ()).print()
    return 0


def _rename(contenders: Sequence[Contender], names: Sequence[str]) -> None:
    if names and not len(names) == len(set(names)) == len(contenders):
        found = "; ".join(contender.name for contender in contenders)
        raise InputError(
            f"give --name once for each of the {len(contenders)} systems, all different: {found}"
        )
    for contender, name in zip(contenders, names, strict=False):
        contender.name = name


def _shown(contenders: Sequence[Contender], asked: Sequence[str]) -> list[str]:
    """The metrics to show: those asked for, or else the usual ones."""
    available = dict.fromkeys(name for contender in contenders for name in contender.estimates)
    if unknown := [name for name in asked if name not in available]:
        raise InputError(f"--metric {unknown[0]}: no system has it; there are {', '.join(available)}")
    return list(dict.fromkeys(asked)) or leading_metrics("eer", available)


def _notes(contenders: Sequence[Contender], shown: Sequence[str], p_target: float) -> list[str]:
    if any(contender.estimates["eer"].draws is None for contender in contenders):
        notes = ["The trials name fewer than two speakers, so no interval covers speakers."]
    elif any(len(contender.files) > 1 for contender in contenders):
        notes = ["Means over seeds. In brackets: 95 % intervals over speakers and seeds."]
    else:
        notes = ["In brackets: 95 % intervals over speakers."]
    if any(name.endswith("dcf") for name in shown):
        notes.append(f"Detection costs are for a target prior of {p_target:g}.")
    return notes


def _save_tables(
    contenders: Sequence[Contender], shown: list[str], gaps: list[dict], results: dict[str, Any], out: Path
) -> None:
    tables = {
        "systems": systems_table(contenders, shown, paper_heading, results["notes"]),
        "differences": differences_table(gaps, paper_heading, results["notes"]),
    }
    sheets = {
        "systems": pl.DataFrame(
            [{"name": row["name"], **spread_out(row)} for row in results["systems"]], infer_schema_length=None
        ),
        "differences": pl.DataFrame(results["differences"], DIFFERENCE_COLUMNS),
    }
    write_json(out / "comparison.json", results)
    corpus = pl.lit("synthetic" if results["synthetic"] else "recorded")
    for name, table in tables.items():
        (out / f"{name}.tex").write_text(table.latex(), encoding="utf-8")
        (out / f"{name}.md").write_text(table.markdown(), encoding="utf-8")
        write_table(sheets[name].with_columns(corpus=corpus), out / f"{name}.csv")


def _save_figures(
    contenders: Sequence[Contender], systems: Sequence[Path], metric: str, synthetic: bool, out: Path
) -> None:
    """The DET curves of as many systems as a reader can tell apart, and the figure of a lone sweep."""
    best = {contender.name for contender in ranked(contenders, metric)[: len(DASHES)]}
    curves = {one.name: one.curve for one in contenders if one.name in best and one.curve is not None}
    title = f"The {len(curves)} best of {len(contenders)}" if len(curves) < len(contenders) else None
    save_for_paper(functools.partial(overlaid, curves, title), out / "det", synthetic)
    if len(systems) == 1 and len(contenders) > 1:
        jobs, _ = read_jobs(systems[0])
        parameters = [key for key in find_parameters(jobs) if key != SEED]
        rows = [row for row in group_rows(jobs, parameters) if row.finished]
        for row, contender in zip(rows, contenders, strict=True):
            row.estimates.update(contender.estimates)  # these respect --trials and --p-target
        save_for_paper(lambda: sweep_figure(rows, parameters, metric, paper=True), out / "sweep", synthetic)
