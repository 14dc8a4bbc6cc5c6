"""`spkrec run`: Hydra composes and launches the jobs."""

import argparse
import functools
import math
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf

from spkrec.cli.collector import import_quickly
from spkrec.cli.composition import refusals_in_one_line, register_experiments
from spkrec.cli.overrides import Plan, check, plain, quote_path, quoted, resolved
from spkrec.errors import InputError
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


class _Flags(argparse.ArgumentParser):
    """Those of Hydra's flags that decide what has to be checked."""

    def __init__(self) -> None:
        super().__init__("spkrec run", add_help=False, allow_abbrev=False)
        self.add_argument("-cd", "--config-dir", type=Path)
        self.add_argument("-cn", "--config-name", default="config")
        self.add_argument("-p", "--package")
        self.add_argument("--resolve", action="store_true")
        action = self.add_mutually_exclusive_group()
        action.add_argument("-m", "--multirun", action="store_true")
        action.add_argument("-r", "--run", action="store_true")
        action.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
        action.add_argument("-i", "--info", nargs="?", const="all")
        action.add_argument("-sc", "--shell-completion", action="store_true")
        self.add_argument("-h", "--help", "--version", action="store_true")
        self.add_argument("--hydra-help", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def run(argv: list[str]) -> int:
    """Exits with 1 if a job failed. A refused command line raises InputError."""
    flags, words = _Flags().parse_known_args(argv)
    if unknown := [word for word in words if word.startswith("-")]:
        raise InputError(f"there is no option {unknown[0]}; settings are written key=value (see --help)")
    if flags.resolve and not (flags.cfg or flags.help or flags.hydra_help):
        raise InputError("--resolve needs --cfg job")
    options = [word for word in argv if word not in words]  # Hydra wants the overrides in one piece
    overrides = [quote_path(word) for word in words]
    register_experiments(flags.config_dir)
    with _modules_in(Path.cwd()):
        if flags.hydra_help:
            return _launch([*overrides, "hydra/hydra_help=default", *options], Plan([], None))
        if flags.help or flags.cfg or flags.info or flags.shell_completion:  # these only print
            return _launch([*overrides, *options], Plan([], None))
        plan = check(overrides, flags.multirun, flags.config_dir, flags.config_name)
        if plan.sweep_dir is None:
            return _launch([*overrides, *options], plan)
        folder = plan.sweep_dir.resolve()  # fixed now, since its name may hold the time
        overrides.append(f"hydra.sweep.dir={quoted(str(folder))}")
        try:
            with env_override(_thread_limits(plan.at_once)):
                status = _launch([*overrides, *options], replace(plan, sweep_dir=folder))
        except (InputError, OSError):
            raise
        except Exception as error:  # as when a launcher lost a job; what did finish is still summarised
            traceback.print_exception(error)
            status = 1
    if launched_rank() or not any(folder.glob("*/job.json")):
        return status
    failures = import_quickly("spkrec.reporting.sweep").summarize(folder)
    print(f"The results are in {folder}")
    return 1 if failures else status


@contextmanager
def _modules_in(folder: Path) -> Iterator[None]:
    """As under `python -m`, a `_target_` can name a module in the current folder."""
    before, sys.path = sys.path, [*sys.path, str(folder)]
    try:
        yield
    finally:
        sys.path = before


def _thread_limits(jobs: int) -> dict[str, str]:
    """The environment that gives each of the `jobs` that run at once its share of the threads."""
    threads = max(torch.get_num_threads() // jobs, 1) if jobs else 1
    return {} if jobs == 1 else dict.fromkeys(THREAD_LIMITS, str(threads))


def _launch(argv: list[str], plan: Plan) -> int:
    command = _Command(plan)
    task = functools.update_wrapper(functools.partial(_job, command), _job)
    before, sys.argv = sys.argv, ["spkrec", *argv]  # Hydra reads its arguments nowhere else
    try:
        # With this variable Hydra raises its errors, where it would print a traceback and exit.
        with env_override({"HYDRA_FULL_ERROR": "1"}), refusals_in_one_line():
            hydra.main(str(CONFIGS), "config", version_base="1.3")(task)()
    except SystemExit as stop:  # after --help
        return stop.code if isinstance(stop.code, int) else 1
    finally:
        sys.argv = before
    return int(command.failed)


def _job(command: _Command, config: DictConfig) -> float:
    """Returns the headline metric, which a sweeper such as Optuna optimises."""
    run_job = import_quickly("spkrec.training.job").run_job  # here, so that a refusal comes sooner
    context, sweep_dir = HydraConfig.get(), command.plan.sweep_dir
    choices = {
        group: name for group, name in context.runtime.choices.items() if not group.startswith("hydra")
    }
    swept = {key: choices.get(key) or plain(OmegaConf.select(config, key)) for key in command.plan.swept}
    root = sweep_dir or Path(context.runtime.output_dir)
    overrides = list(context.overrides.task) if context.job.config_name == "config" else None
    turn = context.job.num if command.plan.at_once != 1 else 0
    folder, metrics = run_job(
        resolved(config), choices, swept, root, sweep_dir is not None, command.corpora, overrides, turn
    )
    command.failed |= metrics is None
    if metrics:
        with suppress(BrokenPipeError):  # as after `| head`; the other jobs still run
            _show(folder.name if sweep_dir else str(folder), metrics, notes=not sweep_dir)
    # NaN would end a search, so a job with no result counts as the worst.
    worst = -math.inf if "maximize" in str(context.sweeper.get("direction")) else math.inf
    value = (metrics or {}).get(config.metric)
    return worst if value is None else value


def _show(name: str, metrics: dict[str, Any], notes: bool) -> None:
    shown = [f"{key} {metrics[key]:.4f}" for key in SHOWN if metrics.get(key) is not None]
    line = f"{name}: {', '.join(shown)}"
    if metrics["synthetic"]:
        line += " (synthetic corpus)"
    if "skipped" in metrics:
        line += " (finished earlier)"
    print(line, flush=True)
    for line in metrics["training"] if "skipped" not in metrics else ():
        print(f"  {line}")
    for note in metrics["notes"] if notes else ():  # a sweep's summary has them
        print(f"  note: {note}")
