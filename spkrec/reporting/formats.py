"""How each metric is named and printed."""

from typing import Any

from spkrec.reporting.settings import is_number

COSTS = ("min_dcf", "act_dcf", "min_cllr", "cllr")
RATE_WORDS = ("accuracy", "eer", "rate", "accept", "passed")
METRIC_HEADER = ("metric", "value", "95 % interval")
SYNTHETIC_NOTE = "synthetic data: these figures say nothing about real speech"


def is_rate(name: str) -> bool:
    return not set(RATE_WORDS).isdisjoint(name.split("_"))


def numeric(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if is_number(value)}


def heading(name: str) -> str:
    return f"{name} (%)" if is_rate(name) else name


def formatted(name: str, value: float) -> str:
    """A value in the unit of its heading."""
    if is_rate(name):
        return f"{100 * value:.2f}"
    return f"{value:.4f}" if name in COSTS or value != round(value) else f"{value:,.0f}"


def metric_rows(metrics: dict[str, Any]) -> list[tuple[str, str, str]]:
    """(heading, value, 95 % interval) of each metric that has a value."""
    rows = []
    for name, value in numeric(metrics).items():
        interval = " to ".join(formatted(name, end) for end in metrics.get(f"{name}_interval") or ())
        rows.append((heading(name), formatted(name, value), interval))
    return rows
