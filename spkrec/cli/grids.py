"""The jobs that a sweep's overrides stand for, and their configs, for checking them before they run."""

import itertools
import math
from collections.abc import Container, Iterator
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from spkrec.cli.composition import composed
from spkrec.errors import InputError

MAX_CHECKED = 200  # jobs; a larger grid is checked one key at a time

Grid = list[list[Override]]  # for each override of a job, what it can be


def parse(texts: list[str]) -> list[Override]:
    return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(texts)


def key_of(override: Override) -> str:
    return override.get_key_element().lstrip("+~")


def texts_of(overrides: list[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def values_of(override: Override) -> list[Override]:
    """The overrides that a sweep stands for, or enough of them to check it."""
    if not override.is_sweep_override():
        return [override]
    if override.is_interval_sweep():  # its ends may be out of bounds
        ends: Any = override.value()
        values = [type(ends.start)((ends.start + ends.end) / 2)]
    else:
        values = list(override.sweep_string_iterator())
    if not values:
        raise InputError(f"{override.input_line} holds no values")
    del values[MAX_CHECKED:-1]
    return parse([f"{override.get_key_element()}={value}" for value in values])


def job_count(grid: Grid) -> int:
    return math.prod(map(len, grid))


def _jobs(grid: Grid) -> Iterator[list[Override]]:
    if job_count(grid) <= MAX_CHECKED:
        yield from map(list, itertools.product(*grid))
        return
    first = [values[0] for values in grid]
    for place, values in enumerate(grid):
        yield from ([*first[:place], value, *first[place + 1 :]] for value in values[1:])
    yield from (first, [values[-1] for values in grid])


def job_configs(config_name: str, grid: Grid) -> Iterator[DictConfig]:
    """Each job's config, valid until the next is asked for.

    Composing takes longer than building a system, so jobs that differ only in lone values share a config.
    """
    groups = composed(config_name, texts_of([values[0] for values in grid])).hydra.runtime.choices
    lone = [_sets_a_lone_value(values, grid, groups) for values in grid]
    configs: dict[tuple[str, ...], DictConfig] = {}
    for job in _jobs(grid):
        shared = tuple(texts_of([override for override, alone in zip(job, lone, strict=True) if not alone]))
        if shared not in configs:
            configs[shared] = composed(config_name, texts_of(job))
        for override in itertools.compress(job, lone):
            OmegaConf.update(configs[shared], override.key_or_group, override.value())
        yield configs[shared]


def _sets_a_lone_value(values: list[Override], grid: Grid, groups: Container[str]) -> bool:
    """Whether these put a scalar at a key that no other override touches, so that order cannot matter."""

    def picks_a_file(override: Override) -> bool:  # Hydra does that before it sets any value
        return key_of(override) in groups and not isinstance(override.value(), dict)

    if len(values) == 1 or any(picks_a_file(o) or o.is_delete() for o in values):
        return False
    if any(isinstance(override.value(), dict | list) for override in values):
        return False
    key = f"{key_of(values[0])}."
    others = {
        f"{key_of(o)}." for column in grid if column is not values for o in column if not picks_a_file(o)
    }
    return not any(key.startswith(other) or other.startswith(key) for other in others)
