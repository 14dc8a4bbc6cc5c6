"""What a `spkrec run` command line asks for, checked before any job starts."""

import difflib
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spkrec.errors import InputError
from spkrec.setups import CONFIGS, EXPERIMENTS
from spkrec.training.settings import prepare

MAX_CHECKED = 2000  # jobs; later ones are checked as they start


@dataclass(frozen=True)
class Plan:
    swept: list[str]  # keys that take several values
    sweep_dir: Path | None  # None for a single run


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


def resolved(config: DictConfig) -> dict[str, Any]:
    plain = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return OmegaConf.to_container(plain, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def check(overrides: list[str], multirun: bool, config_dir: Path | None) -> Plan:
    """Build every job's system, so that a mistake in the last job is refused before the first one runs."""
    search = [f"hydra.searchpath=['file://{config_dir.resolve()}']"] if config_dir else []
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        try:
            return _check(overrides, multirun, search)
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_one_line(str(error) or str(error.__cause__), overrides, search)) from error


def _grid(overrides: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each key's values as text, and which keys are swept. A search over an interval is checked at no value."""
    grid, swept = {}, []
    for override in OverridesParser.create().parse_overrides(overrides):
        key = override.get_key_element()
        if not override.is_sweep_override():
            grid[key] = [str(override.input_line)]
            continue
        swept.append(key)
        if override.is_choice_sweep() or override.is_range_sweep():
            grid[key] = [
                f"{key}={value}" for value in itertools.islice(override.sweep_string_iterator(), MAX_CHECKED)
            ]
    return grid, swept


def _check(overrides: list[str], multirun: bool, search: list[str]) -> Plan:
    grid, swept = _grid(overrides)
    base = compose("config", search + [values[0] for values in grid.values()], return_hydra_config=True)
    if not (multirun or "MULTIRUN" in str(base.hydra.mode)):
        if swept:
            raise InputError(
                f"{swept[0]} has several values: add -m for a sweep, or quote a value with a comma"
            )
        prepare(resolved(base))
        return Plan([], None)
    params = [f"{key}={value}" for key, value in (base.hydra.sweeper.get("params") or {}).items()]
    grid, swept = _grid(list({re.split("=", text)[0]: text for text in params + overrides}.values()))
    # Composing is slow, so plain values are set on a config that is composed once for each choice of groups.
    plain = [
        key for key in swept if key in grid and key not in base.hydra.runtime.choices and key[0] not in "+~"
    ]
    composed = [values if key not in plain else values[:1] for key, values in grid.items()]
    settings = [OverridesParser.create().parse_overrides(grid[key]) for key in plain]
    for choice in itertools.islice(itertools.product(*composed), MAX_CHECKED):
        config = compose("config", search + list(choice))
        for values in itertools.islice(itertools.product(*settings), MAX_CHECKED):
            for key, override in zip(plain, values, strict=True):
                OmegaConf.update(config, key, override.value(), merge=False)
            prepare(resolved(config))
    return Plan([key.lstrip("+~") for key in swept], Path(base.hydra.sweep.dir))


def _one_line(message: str, overrides: list[str], search: list[str]) -> str:
    """Hydra's message without its advice to append the key, which would hide a typing mistake."""
    if missing := re.match(r"Could not override '([^']*)'", message):
        key = missing[1]
        others = [
            values[0] for name, values in _grid(overrides)[0].items() if "." not in name and name != key
        ]
        try:
            section = OmegaConf.select(compose("config", search + others), key.rpartition(".")[0])
        except HydraException:
            section = None
        close = difflib.get_close_matches(
            key.rpartition(".")[2], list(section) if isinstance(section, DictConfig) else []
        )
        return f"there is no setting {key}" + (f"; did you mean {close[0]}?" if close else "")
    message = re.split(r"\n+(?:Config search path|See https|\s+full_key)", message)[0]
    return " ".join(word for word in message.split() if not word.startswith("_common"))
