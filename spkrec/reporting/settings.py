"""Configs as flat rows of plain values."""

import json
from collections.abc import Mapping
from typing import Any

Setting = str | int | float | bool | None


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Setting]:
    """Dotted keys. A component goes under its own key, as the name of its class.

    >>> flatten({"model": {"_target_": "spkrec.models.VQ", "codes": 32}, "band": [300, 3400]})
    {'model': 'VQ', 'model.codes': 32, 'band': '[300, 3400]'}
    """
    flat: dict[str, Setting] = {}
    for key, value in config.items():
        if key == "_target_" and prefix:
            flat[prefix.removesuffix(".")] = str(value).rpartition(".")[2]
        elif isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = plain(value)
    return flat


def as_typed(
    config: Mapping[str, Any], choices: Mapping[str, Any], swept: Mapping[str, Any]
) -> dict[str, Setting]:
    """A job's settings as a command line gives them: `group=option`, and other values by dotted key."""
    return flatten(config) | {key.lstrip("+~"): plain(value) for key, value in {**choices, **swept}.items()}


def plain(value: Any) -> Setting:
    return value if isinstance(value, Setting) else spelled(value)


def spelled(value: Any) -> str:
    """A value as it is typed in an override."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
