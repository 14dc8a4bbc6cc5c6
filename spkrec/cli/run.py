"""`spkrec run`: Hydra composes and launches the jobs."""

import argparse
import functools
import math
import os
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from spkrec.cli.overrides import check, register_experiments, resolved
from spkrec.reporting.sweep import summarize
from spkrec.setups import CONFIGS
from spkrec.training.job import run_job

SHOWN = ("accuracy", "eer", "min_dcf", "eer_impostor_correct", "eer_target_wrong", "eer_dubbed")


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("spkrec run", add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path)
    known, overrides = parser.parse_known_args(argv)
    register_experiments(known.config_dir)
    flags = ["-m"] * known.multirun + (["--config-dir", str(known.config_dir)] if known.config_dir else [])
    outcomes: list[bool] = []
    if any(word.startswith("-") for word in overrides):  # --help, --cfg and the like only print
        _launch([*flags, *overrides], [], None, outcomes)
        return 0 if all(outcomes) else 1
    plan = check(overrides, known.multirun, known.config_dir)
    if plan.sweep_dir is None:
        _launch([*flags, *overrides], [], None, outcomes)
        return 0 if all(outcomes) else 1
    folder = plan.sweep_dir.resolve()  # fixed now, since its name may hold the time
    quoted = str(folder).replace("'", "\\'")
    _launch([*flags, *overrides, f"hydra.sweep.dir='{quoted}'"], plan.swept, folder, outcomes)
    if int(os.environ.get("RANK", 0)):  # torchrun's other ranks
        return 0
    return 1 if summarize(folder) else 0


def _launch(argv: list[str], swept: list[str], sweep_dir: Path | None, outcomes: list[bool]) -> None:
    task = functools.update_wrapper(functools.partial(_job, swept, sweep_dir, outcomes), _job)
    with patch.object(sys, "argv", ["spkrec", *argv]):  # Hydra reads its arguments nowhere else
        hydra.main(str(CONFIGS), "config", version_base="1.3")(task)()


def _job(swept: list[str], sweep_dir: Path | None, outcomes: list[bool], config: DictConfig) -> float:
    """Returns the headline metric, which a sweeper such as Optuna optimises."""
    runtime = HydraConfig.get().runtime
    choices = {group: option for group, option in runtime.choices.items() if not group.startswith("hydra")}
    plain = resolved(config)
    values = {key: choices[key] if key in choices else _select(config, key) for key in swept}
    folder, metrics = run_job(
        plain, choices, values, sweep_dir or Path(runtime.output_dir), sweep_dir is not None
    )
    outcomes.append(metrics is not None)
    if metrics:
        shown = [f"{name} {metrics[name]:.4f}" for name in SHOWN if metrics.get(name) is not None]
        marks = ["synthetic corpus"] * metrics["synthetic"] + ["finished earlier"] * ("skipped" in metrics)
        print(
            f"{folder.name if sweep_dir else folder}: {', '.join(shown)}" + "".join(f" ({m})" for m in marks)
        )
        for note in metrics["notes"]:
            print(f"  note: {note}")
    value = (metrics or {}).get(plain["metric"])
    return math.nan if value is None else value


def _select(config: DictConfig, key: str) -> Any:
    value = OmegaConf.select(config, key)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
