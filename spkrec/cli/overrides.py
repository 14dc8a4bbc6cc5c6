"""What a `spkrec run` command line asks for, checked before any job starts."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from omegaconf import DictConfig, OmegaConf, read_write

from spkrec.cli.composition import UnknownSetting, composed, refusals_in_one_line
from spkrec.cli.grids import Grid, job_configs, job_count, key_of, parse, texts_of, values_of
from spkrec.errors import InputError
from spkrec.setups import CONFIGS
from spkrec.training.settings import prepare

# Settings whose values are paths. In the inputs, a comma may also separate the values of a sweep.
SOUND_FOLDERS = ("channel.noise", "channel.rooms", "augment.noise", "augment.rooms")
INPUT_PATHS = ("data.path", "data.trials", "data.background", "background", *SOUND_FOLDERS)
PATHS = (*INPUT_PATHS, "cache_dir", "hydra.run.dir", "hydra.sweep.dir")


@dataclass(frozen=True)
class Plan:
    """What the launch needs to know about a command that has passed its checks."""

    swept: list[str]  # keys that take several values
    sweep_dir: Path | None  # None for a single run
    at_once: int = 1  # jobs that share this machine; 0 is one for each core


def quote_path(override: str) -> str:
    """The override with its paths in quotes, if its key is one of PATHS.

    Without quotes, Hydra refuses accents, brackets and `=`, and reads a folder called 2024 as a number.

    >>> quote_path("data.path=données/a=1.csv,2024")
    "data.path='données/a=1.csv','2024'"
    """
    key, _, value = override.partition("=")
    name = key.lstrip("+")
    # Hydra's own syntax stays as typed: a quoted value, a function, or an escaped comma.
    is_syntax = value in ("", "null") or re.match(r"""['"]|(choice|glob)\(|.*\\,""", value)
    if name not in PATHS or is_syntax:
        return override
    several = name in INPUT_PATHS and not Path(value).expanduser().exists()
    paths = re.split(r",(?![^{]*\})", value) if several else [value]  # not inside ${oc.env:NAME,default}
    return f"{key}=" + ",".join(path if path == "null" else quoted(path) for path in paths)


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def resolved(config: DictConfig) -> dict[str, Any]:
    """A job's config as plain values, with interpolations resolved and without Hydra's own settings."""
    return {str(key): plain(config[key]) for key in config if key != "hydra"}


def plain(value: Any) -> Any:
    is_config = OmegaConf.is_config(value)
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_config else value


def check(overrides: list[str], multirun: bool, config_dir: Path | None, config_name: str = "config") -> Plan:
    """Build every job's system, so that a mistake in the last job is refused before the first one runs."""
    folders = [CONFIGS, config_dir.resolve()] if config_dir else [CONFIGS]
    if not (CONFIGS / config_name).with_suffix(".yaml").exists():
        folders.reverse()  # Hydra looks for the main config only in the first folder
    search = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]" for folder in folders[1:]]
    with initialize_config_dir(str(folders[0]), version_base="1.3"), refusals_in_one_line():
        return _check(config_name, parse(search + overrides), multirun)


def _check(config_name: str, overrides: list[Override], multirun: bool) -> Plan:
    base = _base_config(config_name, overrides)
    hydra = base.hydra
    multirun = multirun or "MULTIRUN" in str(hydra.mode)
    if multirun:  # as in Hydra's sweepers, a key that is given twice keeps its first place and its last value
        params = parse([f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()])
        overrides = list({override.get_key_element(): override for override in params + overrides}.values())
    swept = [key_of(override) for override in overrides if override.is_sweep_override()]
    if swept and not multirun:
        raise InputError(f"{swept[0]} has several values: add -m for a sweep, or quote a value with a comma")
    grid = [values_of(override) for override in overrides]
    folder = _as_a_job(base, multirun)
    current = base
    for config in job_configs(config_name, grid) if multirun else [base]:
        if config is not current:  # jobs that differ only in lone values share one, and this takes time
            _as_a_job(current := config, multirun)
        settings, _ = prepare(resolved(config))
    if settings.metric == "accuracy" and "minimize" in str(hydra.sweeper.get("direction")):
        raise InputError(
            "the search would minimise accuracy: set metric=eer or hydra.sweeper.direction=maximize"
        )
    if "slurm" not in hydra.launcher._target_.lower():  # a cluster's nodes have other disks and cards
        settings.check_machine(skip=swept)
        _require_writable(settings.cache, "cache_dir")
    _require_writable(folder, "hydra.sweep.dir" if multirun else "hydra.run.dir")
    return Plan(list(dict.fromkeys(swept)), folder if multirun else None, _at_once(hydra, grid))


def _base_config(config_name: str, overrides: list[Override]) -> DictConfig:
    """The config without the swept keys. Hydra composes it first, for the mode, sweeper and launcher."""
    try:
        return composed(config_name, texts_of([o for o in overrides if not o.is_sweep_override()]))
    except UnknownSetting as error:
        # This raises if the first job lacks the key too. Otherwise only a swept group brings the key.
        composed(config_name, texts_of([values_of(override)[0] for override in overrides]))
        raise InputError(
            f"{str(error).partition(';')[0]} until the sweep has chosen its groups: put ++ before that key"
        ) from error


def _as_a_job(config: DictConfig, multirun: bool) -> Path:
    """Give `${hydra:...}` the values that it has in a job, and return the folder of the run or the sweep."""
    HydraConfig.instance().set_config(config)
    with read_write(config.hydra):
        config.hydra.job.num, config.hydra.job.id = 0, "0"
        folder = Path(config.hydra.sweep.dir if multirun else config.hydra.run.dir)
        config.hydra.runtime.output_dir = str(folder.absolute())
    HydraConfig.instance().set_config(config)  # again, since Hydra keeps a copy
    return folder


def _require_writable(folder: Path, key: str) -> None:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{nearest} cannot be written ({error.strerror}): set {key} to another folder"
        ) from None


def _at_once(hydra: DictConfig, grid: Grid) -> int:
    """How many jobs run at the same time on this machine. 0 is one for each core."""
    jobs = hydra.sweeper.get("n_jobs") or job_count(grid)  # a search launches its trials in batches
    if "LocalLauncher" in hydra.launcher._target_:  # submitit starts them all
        return jobs
    workers = hydra.launcher.get("n_jobs", 1)
    return min(workers, jobs) if workers > 0 else 0
