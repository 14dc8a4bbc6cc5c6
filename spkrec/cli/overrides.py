"""What a `spkrec run` command line asks for, checked before any job starts."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from spkrec.errors import InputError
from spkrec.setups import CONFIGS, EXPERIMENTS
from spkrec.training.settings import prepare

MAX_CHECKED = 200  # jobs; a larger grid is checked one key at a time
INPUT_PATHS = ("data.path", "data.trials", "background")
PATHS = (*INPUT_PATHS, "cache_dir", "hydra.run.dir", "hydra.sweep.dir")

Grid = dict[str, list[str]]  # the overrides that each key can take


@dataclass(frozen=True)
class Plan:
    swept: list[str]  # keys that take several values
    sweep_dir: Path | None  # None for a single run
    at_once: int = 1  # jobs that share this machine; 0 is one for each core


def register_experiments(config_dir: Path | None) -> None:
    """Experiments lie beside the configs and not among them, so Hydra has to be told of each."""
    for path in EXPERIMENTS.glob("*.yaml"):
        ConfigStore.instance().store(path.stem, OmegaConf.load(path), "experiment", "_global_", "spkrec")
    if config_dir and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder")
    for path in config_dir.glob("*/*.yaml") if config_dir else ():
        group = EXPERIMENTS if path.parent.name == "experiment" else CONFIGS / path.parent.name
        if (group / path.name).exists():
            raise InputError(
                f"{path} is named like one of spkrec's own configs, and only one would be read; rename it"
            )


def quote_path(override: str) -> str:
    """Hydra's grammar has no accents, brackets or `=`, and reads 2024 as a number, unless they are quoted.

    >>> quote_path("data.path=données/a=1.csv,2024")
    "data.path='données/a=1.csv','2024'"
    """
    key, _, value = override.partition("=")
    is_syntax = value in ("", "null") or re.match(r"""['"]|(choice|glob)\(|.*\\,""", value)
    if key not in PATHS or is_syntax:
        return override
    several = key in INPUT_PATHS and not Path(value).expanduser().exists()
    paths = value.split(",") if several else [value]
    return f"{key}=" + ",".join(path if path == "null" else quoted(path) for path in paths)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


def resolved(config: DictConfig) -> dict[str, Any]:
    return {str(key): plain(config[key]) for key in config if key != "hydra"}


def plain(value: Any) -> Any:
    is_config = OmegaConf.is_config(value)
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_config else value


def check(overrides: list[str], multirun: bool, config_dir: Path | None) -> Plan:
    """Build every job's system, so that a mistake in the last job is refused before the first one runs."""
    search = [f"hydra.searchpath=[{quoted(f'file://{config_dir.resolve()}')}]"] if config_dir else []
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        try:
            return _check(search + overrides, multirun)
        except MissingMandatoryValue as error:
            raise InputError(f"{error.full_key} needs a value") from error
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise InputError(_one_line(error)) from error


def _check(overrides: list[str], multirun: bool) -> Plan:
    grid, swept = _grid(overrides)
    base = _compose([values[0] for values in grid.values()])
    hydra, sweep_dir = base.hydra, None
    if multirun or "MULTIRUN" in str(hydra.mode):
        params = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        (grid, swept), sweep_dir = _grid(params + overrides), Path(hydra.sweep.dir)
    elif swept:
        raise InputError(f"{swept[0]} has several values: add -m for a sweep, or quote a value with a comma")
    for job in _jobs(grid):
        settings, _ = prepare(resolved(_compose(job)))
    if "slurm" not in hydra.launcher._target_.lower():  # a cluster's nodes have other disks and cards
        settings.check_machine(skip=swept)
    if settings.metric == "accuracy" and "minimize" in str(hydra.sweeper.get("direction")):
        raise InputError(
            "the search would minimise accuracy: set metric=eer or hydra.sweeper.direction=maximize"
        )
    return Plan([key.lstrip("+~") for key in swept], sweep_dir, _at_once(hydra, grid))


def _grid(overrides: list[str]) -> tuple[Grid, list[str]]:
    """The grid, and which keys are swept. A key's last override counts."""
    parsed = {o.get_key_element(): o for o in OverridesParser.create().parse_overrides(overrides)}
    grid = {}
    for key, override in parsed.items():
        if override.is_choice_sweep() or override.is_range_sweep():
            grid[key] = [
                f"{key}={v}" for v in itertools.islice(override.sweep_string_iterator(), MAX_CHECKED)
            ]
            if not grid[key]:
                raise InputError(f"{override.input_line} holds no values")
        elif override.is_interval_sweep():  # its ends may be out of bounds
            ends: Any = override.value()
            grid[key] = [f"{key}={type(ends.start)((ends.start + ends.end) / 2)}"]
        elif not override.is_sweep_override():
            grid[key] = [str(override.input_line)]
    return grid, [key for key, override in parsed.items() if override.is_sweep_override()]


def _size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def _jobs(grid: Grid) -> Iterator[list[str]]:
    if _size(grid) <= MAX_CHECKED:
        return map(list, itertools.product(*grid.values()))
    first = {key: values[0] for key, values in grid.items()}
    return (list((first | {key: value}).values()) for key in grid for value in grid[key])


def _at_once(hydra: DictConfig, grid: Grid) -> int:
    jobs = hydra.sweeper.get("n_jobs") or _size(grid)  # a search launches its trials in batches
    if "LocalLauncher" in hydra.launcher._target_:  # submitit starts them all
        return jobs
    workers = hydra.launcher.get("n_jobs", 1)
    return min(workers, jobs) if workers > 0 else 0


def _compose(overrides: list[str]) -> DictConfig:
    """Hydra advises appending a key that it does not know, which would hide a typing mistake."""
    try:
        return compose("config", overrides, return_hydra_config=True)
    except HydraException as error:
        if not (missing := re.match(r"Could not override '([^']*)'", str(error))):
            raise
        key = missing[1]
        others = [text for text in overrides if text.partition("=")[0] != key]
        if others == overrides:  # it is in an experiment's list of defaults
            raise
        section, _, name = key.rpartition(".")
        known = OmegaConf.select(_compose(others), section)
        names = [str(name) for name in known] if isinstance(known, DictConfig) else []
        close = difflib.get_close_matches(name, names, 1)
        hint = f"; did you mean {close[0]}?" if close else f"; there are {', '.join(names)}" * bool(names)
        raise InputError(f"there is no setting {key}{hint}") from error


def _one_line(error: Exception) -> str:
    message = re.split(
        r"\n+(?:Config search path|See https|\s+full_key)", str(error) or str(error.__cause__)
    )[0]
    if override := getattr(error, "override", None):
        message = f"{override} cannot be read: {message.splitlines()[0]}"
    return " ".join(word for word in message.split() if word != "_common")
