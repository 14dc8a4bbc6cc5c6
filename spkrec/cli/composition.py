"""Shortcuts that keep Hydra from taking longer to compose a job than the job takes to run."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

SETS_A_VALUE = re.compile(r"(seed|(?!hydra\.)\w+(\.\w+)+)=")  # and so cannot choose among a group's files


@contextmanager
def quick_composition() -> Iterator[None]:
    """Read the files once for each choice of groups, and set each job's values on a copy.

    Hydra reads them twice for every job. It has no hook for this, so its loader is patched meanwhile.
    """
    load, composed = ConfigLoaderImpl.load_configuration, {}

    def load_once(
        loader: ConfigLoaderImpl, config_name: str, overrides: list[str], run_mode: RunMode, **options: Any
    ) -> DictConfig:
        parsed = OverridesParser.create().parse_overrides(overrides)
        if run_mode != RunMode.RUN or any(override.is_sweep_override() for override in parsed):
            return load(loader, config_name, overrides, run_mode, **options)
        choices = tuple(text for text in overrides if not SETS_A_VALUE.match(text))
        if choices not in composed:
            composed[choices] = load(loader, config_name, list(choices), run_mode, **options)
        config = copy.deepcopy(composed[choices])
        loader._apply_overrides_to_config([o for o in parsed if o.input_line not in choices], config)
        task = [override for override in parsed if not override.is_hydra_override()]
        config.hydra.overrides.task = [override.input_line for override in task]
        config.hydra.job.override_dirname = get_overrides_dirname(
            task, **config.hydra.job.config.override_dirname
        )
        return config

    with (
        patch.object(ConfigLoaderImpl, "load_configuration", load_once),
        # Each composition would copy the store, with every experiment in it, only to read it.
        patch.object(ConfigStore, "__deepcopy__", lambda store, _: store, create=True),
    ):
        yield
