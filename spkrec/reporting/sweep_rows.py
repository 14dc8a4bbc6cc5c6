"""One row for each setting of a sweep, over its seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from spkrec.metrics import mean_interval
from spkrec.reporting.formats import is_rate, numeric
from spkrec.reporting.settings import Setting, is_number, spelled
from spkrec.reporting.sweep_jobs import Job


@dataclass(frozen=True)
class Row:
    setting: dict[str, Setting]  # lacks the parameters that its jobs do not have
    jobs: list[Job]

    @property
    def finished(self) -> list[Job]:
        return [job for job in self.jobs if job.failure is None]

    def label(self, parameter: str) -> str:
        return spelled(self.setting[parameter]) if parameter in self.setting else "-"

    def values(self, metric: str) -> list[float]:
        return [job.metrics[metric] for job in self.finished if is_number(job.metrics.get(metric))]

    def mean(self, metric: str) -> float | None:
        values = self.values(metric)
        return fmean(values) if len(values) > 1 else next(iter(values), None)

    def interval(self, metric: str) -> tuple[float, float] | None:
        """The 95 % t interval over seeds, kept within the values that the metric can take."""
        interval = mean_interval(self.values(metric))
        if interval is None:
            return None
        return max(interval[0], 0.0), min(interval[1], 1.0) if is_rate(metric) else interval[1]


def group_rows(jobs: Sequence[Job], parameters: Sequence[str]) -> list[Row]:
    """Rows sorted by their parameters: numbers by size, names in the order in which they first ran."""
    rows: dict[str, Row] = {}
    for job in jobs:
        setting = {key: job.settings[key] for key in parameters if key in job.settings}
        rows.setdefault(spelled(setting), Row(setting, [])).jobs.append(job)
    orders = {key: ordered_labels(list(rows.values()), key) for key in parameters}
    return sorted(rows.values(), key=lambda row: [orders[key].index(row.label(key)) for key in parameters])


def ordered_labels(rows: Sequence[Row], parameter: str) -> list[str]:
    values = {row.label(parameter): row.setting.get(parameter) for row in rows}
    return sorted(values, key=lambda label: (1, values[label]) if is_number(values[label]) else (0, 0))


def metric_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for job in row.finished for name in numeric(job.metrics)))
