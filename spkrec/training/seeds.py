"""Telling that a job's seed changed nothing, so that a sweep's other seeds can take its results."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from spkrec.training.folders import Record, finished_metrics, read_record
from spkrec.training.runner import Run


class Twin(NamedTuple):
    folder: Path
    record: Record
    metrics: dict[str, Any]


def has_drawn(seed: int) -> bool:
    """Whether anything has drawn from torch's generator since it was given this seed."""
    return not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(seed).get_state())


def may_use_seed(run: Run, config: dict[str, Any]) -> bool:
    """Whether the seed can have reached a trained run by any way but its corpus and its settings.

    Code from outside spkrec can read the seed without leaving a trace, so it is taken to have done so.
    """
    system = run.system
    channels = [system.channel, *system.augment.channels(system.channel.without_noise())]
    computing = {key: value for key, value in config.items() if key != "logger"}
    return (
        any(channel.random for channel in channels)
        or bool(run.fitter.descents or run.fitter.seeded)
        or has_drawn(run.settings.seed)
        or not all(target.startswith("spkrec.") for target in _targets(computing))
    )


def find_twin(folder: Path, record: Record) -> Twin | None:
    """A finished job of this sweep that any seed would have repeated."""
    if "seed" not in record["swept"]:
        return None
    for other in sorted(folder.parent.glob("*")):
        twin = read_record(other) if _label(other) == _label(folder) else None  # the name spares most reading
        if not twin or twin.get("seedless_key") != record["seedless_key"]:
            continue
        metrics = finished_metrics(other, twin)
        if metrics and twin["seed_matters"] is False and "same_as" not in twin:
            return Twin(other, twin, metrics)
    return None


def _label(folder: Path) -> str:
    return re.sub(r"(?<![\w.])seed=\d+|-\w{8}$", "", folder.name)


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _targets(item)
