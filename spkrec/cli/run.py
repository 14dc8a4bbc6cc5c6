"""`spkrec run`: Hydra composes and launches the jobs."""

import argparse
import functools
import math
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from spkrec.cli import _import_quickly
from spkrec.cli.composition import quick_composition
from spkrec.cli.overrides import Plan, check, plain, quote_path, quoted, register_experiments, resolved
from spkrec.setups import CONFIGS
from spkrec.training.corpora import Corpora
from spkrec.training.ranks import launched_rank

SHOWN = ("accuracy", "eer", "min_dcf", "eer_impostor_correct", "eer_target_wrong", "eer_dubbed")
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass
class _Command:
    """What the jobs of one command share. A job in another process gets a copy."""

    plan: Plan
    corpora: Corpora = field(default_factory=Corpora)
    failed: bool = False


def run(argv: list[str]) -> int:
    """Exits with 1 if a job failed. A refused command line raises InputError."""
    parser = argparse.ArgumentParser("spkrec run", add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path)
    known, words = parser.parse_known_args(argv)
    overrides = [quote_path(word) for word in words]
    flags = ["-m"] * known.multirun + (["--config-dir", str(known.config_dir)] if known.config_dir else [])
    register_experiments(known.config_dir)
    # As under `python -m`, a `_target_` can name a module in the current folder.
    with quick_composition(), patch.object(sys, "path", [*sys.path, str(Path.cwd())]):
        if any(word.startswith("-") for word in overrides):  # --help, --cfg and the like only print
            return _launch([*flags, *overrides], Plan([], None))
        plan = check(overrides, known.multirun, known.config_dir)
        if plan.sweep_dir is None:
            return _launch([*flags, *overrides], plan)
        folder = plan.sweep_dir.resolve()  # fixed now, since its name may hold the time
        with patch.dict(os.environ, _thread_limits(plan.at_once)):
            overrides.append(f"hydra.sweep.dir={quoted(str(folder))}")
            status = _launch([*flags, *overrides], Plan(plan.swept, folder))
    if launched_rank() or not any(folder.glob("*/job.json")):
        return status
    failures = _import_quickly("spkrec.reporting.sweep").summarize(folder)
    print(f"The results are in {folder}")
    return 1 if failures else status


def _thread_limits(jobs: int) -> dict[str, str]:
    """The environment that gives each of the `jobs` that run at once its share of the threads."""
    threads = max(torch.get_num_threads() // jobs, 1) if jobs else 1
    return {} if jobs == 1 else dict.fromkeys(THREAD_LIMITS, str(threads))


def _launch(argv: list[str], plan: Plan) -> int:
    command = _Command(plan)
    task = functools.update_wrapper(functools.partial(_job, command), _job)
    try:
        with patch.object(sys, "argv", ["spkrec", *argv]):  # Hydra reads its arguments nowhere else
            hydra.main(str(CONFIGS), "config", version_base="1.3")(task)()
    except SystemExit as stop:  # as when a launcher lost a job; what did finish is still summarised
        return stop.code if isinstance(stop.code, int) else 1
    return int(command.failed)


def _job(command: _Command, config: DictConfig) -> float:
    """Returns the headline metric, which a sweeper such as Optuna optimises."""
    run_job = _import_quickly("spkrec.training.job").run_job  # Lightning takes seconds; refusals need none
    context, sweep_dir = HydraConfig.get(), command.plan.sweep_dir
    choices = {
        group: name for group, name in context.runtime.choices.items() if not group.startswith("hydra")
    }
    swept = {key: choices.get(key) or plain(OmegaConf.select(config, key)) for key in command.plan.swept}
    root = sweep_dir or Path(context.runtime.output_dir)
    folder, metrics = run_job(resolved(config), choices, swept, root, sweep_dir is not None, command.corpora)
    command.failed |= metrics is None
    if metrics:
        _show(folder.name if sweep_dir else str(folder), metrics, notes=not sweep_dir)
    # NaN would end a search, so a job with no result counts as the worst.
    worst = -math.inf if "maximize" in str(context.sweeper.get("direction")) else math.inf
    value = (metrics or {}).get(config.metric)
    return worst if value is None else value


def _show(name: str, metrics: dict[str, Any], notes: bool) -> None:
    shown = [f"{key} {metrics[key]:.4f}" for key in SHOWN if metrics.get(key) is not None]
    marks = ["synthetic corpus"] * metrics["synthetic"] + ["finished earlier"] * ("skipped" in metrics)
    print(f"{name}: {', '.join(shown)}" + "".join(f" ({mark})" for mark in marks), flush=True)
    for note in metrics["notes"] if notes else ():  # a sweep's summary has them
        print(f"  note: {note}")
