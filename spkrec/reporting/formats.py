"""How each metric is named and printed."""

from collections.abc import Collection, Sequence
from typing import Any

from spkrec.reporting.settings import is_number

COSTS = ("min_dcf", "act_dcf", "min_cllr", "cllr")
RATE_WORDS = ("accuracy", "eer", "rate", "accept", "passed", "share")
LEADING = ("accuracy", "eer", "min_dcf")
LEADING_FOR_PHRASES = ("eer_impostor_correct", "eer_target_wrong", "eer_dubbed", "model_bytes")
IN_PAPERS = {"eer": "EER", "min_dcf": "minDCF", "act_dcf": "actDCF", "min_cllr": "minCllr", "cllr": "Cllr"}
METRIC_HEADER = ("metric", "value", "95 % interval")
SYNTHETIC_NOTE = "synthetic data: these figures say nothing about real speech"


def is_rate(name: str) -> bool:
    return not set(RATE_WORDS).isdisjoint(name.split("_"))


def higher_is_better(name: str) -> bool:
    return name.endswith("accuracy") or (name.startswith("passed_") and name.endswith("_target"))


def numeric(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if is_number(value)}


def leading_metrics(headline: str, available: Collection[str]) -> list[str]:
    """The few metrics that a table shows, with `headline` first."""
    usual = LEADING_FOR_PHRASES if "eer_target_wrong" in available else LEADING
    return [name for name in dict.fromkeys((headline, *usual)) if name in available]


def heading(name: str) -> str:
    return f"{name} (%)" if is_rate(name) else name


def paper_heading(name: str) -> str:
    """A metric's heading as a paper would print it.

    >>> paper_heading("eer_target_wrong"), paper_heading("accuracy"), paper_heading("min_dcf")
    ('EER target wrong (%)', 'Accuracy (%)', 'minDCF')
    """
    words = IN_PAPERS.get(name) or name.capitalize().replace("_", " ").replace("Eer", "EER")
    return f"{words} (%)" if is_rate(name) else words


def formatted(name: str, value: float | None, interval: Sequence[float] | None = None) -> str:
    """A value in the unit of its heading, and its interval in brackets."""
    if value is None:
        return "-"
    if interval:
        return f"{formatted(name, value)} [{', '.join(formatted(name, end) for end in interval)}]"
    if is_rate(name):
        return f"{100 * value:z.2f}"
    is_count = name not in COSTS and value % 1 == 0
    return f"{value:,.0f}" if is_count else f"{value:z.4f}"


def shortened(text: str, letters: int) -> str:
    """The text cut to `letters`. Its middle goes, since names and paths differ at either end."""
    half = letters // 2
    return text if len(text) <= letters else f"{text[: half - 1]}…{text[-half:]}"


def metric_rows(metrics: dict[str, Any]) -> list[tuple[str, str, str]]:
    """(heading, value, 95 % interval) of each metric that has a value."""
    rows = []
    for name, value in numeric(metrics).items():
        interval = " to ".join(formatted(name, end) for end in metrics.get(f"{name}_interval") or ())
        rows.append((heading(name), formatted(name, value), interval))
    return rows
