"""Where Hydra finds spkrec's configs, and its refusals as one line."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra import compose
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from spkrec.errors import InputError
from spkrec.setups import CONFIGS, EXPERIMENTS


class ExperimentFiles(ConfigSource):
    """A folder of files as the group `experiment`, which Hydra would seek only in a folder of that name."""

    @staticmethod
    def scheme() -> str:
        return "experiments"

    def available(self) -> bool:
        return Path(self.path).is_dir()

    def is_group(self, config_path: str) -> bool:
        return config_path.rstrip("/") in ("", "experiment")

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("experiment/") and self._file(config_path).is_file()

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.load(self._file(config_path))
        return ConfigResult(self.provider, self.full_path(), config, header={"package": "_global_"})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path == "":
            return [] if results_filter == ObjectType.CONFIG else ["experiment"]
        names = sorted(path.stem for path in Path(self.path).glob("*.yaml"))
        return [] if results_filter == ObjectType.GROUP else names

    def _file(self, config_path: str) -> Path:
        return Path(self.path, config_path.removeprefix("experiment/").removesuffix(".yaml") + ".yaml")


class ShippedExperiments(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("spkrec", f"{ExperimentFiles.scheme()}://{EXPERIMENTS}")


def register_experiments(config_dir: Path | None) -> None:
    """Call this before Hydra is initialised. In the ConfigStore, each composition would copy them all."""
    Plugins.instance().register(ExperimentFiles)
    Plugins.instance().register(ShippedExperiments)
    if config_dir and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder")
    for path in config_dir.glob("*/*.yaml") if config_dir else ():
        group = EXPERIMENTS if path.parent.name == "experiment" else CONFIGS / path.parent.name
        if (group / path.name).exists():
            raise InputError(
                f"{path} is named like one of spkrec's own configs, and only one would be read; rename it"
            )


class UnknownSetting(InputError):
    """An override of a key that the config lacks."""


def composed(config_name: str, overrides: list[str]) -> DictConfig:
    """Hydra's `compose`, but for its advice to append an unknown key, which would hide a typing mistake."""
    try:
        return compose(config_name, overrides, return_hydra_config=True)
    except HydraException as error:
        if not (missing := re.match(r"Could not override '([^']*)'", str(error))):
            raise
        key = missing[1]
        others = [text for text in overrides if text.partition("=")[0] != key]
        if others == overrides:  # it is in an experiment's list of defaults
            raise
        section, _, name = key.rpartition(".")
        known = OmegaConf.select(composed(config_name, others), section)
        names = [str(name) for name in known] if isinstance(known, DictConfig) else []
        message = f"there is no setting {key}"
        if close := difflib.get_close_matches(name, names, 1):
            message += f"; did you mean {close[0]}?"
        elif names:
            message += f"; there are {', '.join(names)}"
        raise UnknownSetting(message) from error


@contextmanager
def refusals_in_one_line() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into an InputError."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} needs a value") from error
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = str(error) or str(error.__cause__)
        message = re.split(r"\n+(?:Config search path|See https|\s*full_key)", text)[0]
        if override := getattr(error, "override", None):
            message = f"{override} cannot be read: {message.splitlines()[0]}"
        raise InputError(" ".join(word for word in message.split() if word != "_common")) from error
