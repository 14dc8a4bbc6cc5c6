"""One row for each setting of a sweep, over its seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from spkrec.metrics import Estimate, Measure, level_with_best
from spkrec.metrics.intervals import Interval
from spkrec.reporting.formats import higher_is_better, is_rate, numeric
from spkrec.reporting.settings import Setting, is_number, spelled
from spkrec.reporting.sweep_jobs import Job


@dataclass(frozen=True)
class Row:
    setting: dict[str, Setting]  # lacks the parameters that its jobs do not have
    jobs: list[Job]

    @property
    def finished(self) -> list[Job]:
        return [job for job in self.jobs if job.failure is None]

    @property
    def seeds_change_nothing(self) -> bool:
        results = [numeric(job.metrics) for job in self.finished]
        return len(results) > 1 and all(other == results[0] for other in results)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        found: dict[str, dict[int, Measure]] = {}
        for job in self.finished:
            for name, value in numeric(job.metrics).items():
                found.setdefault(name, {})[job.seed] = job.draws.get(name) or Measure(value)
        return {name: Estimate(by_seed) for name, by_seed in found.items()}

    def label(self, parameter: str) -> str:
        return spelled(self.setting[parameter]) if parameter in self.setting else "-"

    def name(self, parameters: Sequence[str]) -> str:
        return " ".join(f"{key}={self.label(key)}" for key in parameters if key in self.setting)

    def mean(self, metric: str) -> float | None:
        return self.estimates[metric].value if metric in self.estimates else None

    def interval(self, metric: str) -> Interval | None:
        """The 95 % interval, kept within the values that the metric can take."""
        interval = self.estimates[metric].interval() if metric in self.estimates else None
        return (interval[0], min(interval[1], 1.0)) if interval and is_rate(metric) else interval


def group_rows(jobs: Sequence[Job], parameters: Sequence[str]) -> list[Row]:
    """Rows sorted by their parameters: numbers by size, names in the order in which they first ran."""
    rows: dict[str, Row] = {}
    for job in jobs:
        setting = {key: job.settings[key] for key in parameters if key in job.settings}
        rows.setdefault(spelled(setting), Row(setting, [])).jobs.append(job)
    orders = {key: ordered_labels(list(rows.values()), key) for key in parameters}
    return sorted(rows.values(), key=lambda row: [orders[key].index(row.label(key)) for key in parameters])


def ordered_labels(rows: Sequence[Row], parameter: str) -> list[str]:
    """A parameter's distinct values as text: names in the order of the rows, then numbers by size."""
    values = {row.label(parameter): row.setting.get(parameter) for row in rows}
    names = [label for label, value in values.items() if not is_number(value)]
    return names + sorted((label for label in values if label not in names), key=float)


def metric_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.estimates))


def standings(estimates: Sequence[Estimate | None], metric: str) -> list[str]:
    """A mark for each estimate: "best", "tied" if it cannot be told from the best, or ""."""
    known = {place: estimate for place, estimate in enumerate(estimates) if estimate}
    if len(known) < 2:
        return [""] * len(estimates)
    top = (max if higher_is_better(metric) else min)(estimate.value for estimate in known.values())
    level = level_with_best(list(known.values()), higher_is_better(metric))
    marks = {place: "tied" for place, is_level in zip(known, level, strict=True) if is_level}
    marks |= {place: "best" for place, estimate in known.items() if estimate.value == top}
    return [marks.get(place, "") for place in range(len(estimates))]


def standings_note(metric: str) -> str:
    return f"tied: its {metric} cannot be told from the best's, by a paired test that allows for all rows."
