"""The jobs that a sweep's folder holds, and the parameters that tell them apart."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from spkrec.errors import InputError
from spkrec.evaluation.draw_files import DRAWS_FILE, read_draws
from spkrec.metrics import Measure
from spkrec.reporting.settings import Setting, as_typed

SEED = "seed"


class JobRecord(msgspec.Struct):
    """The contents of job.json."""

    status: str
    error: str | None = None
    config: dict[str, Any] = {}
    choices: dict[str, Any] = {}  # the option of each config group
    swept: dict[str, Any] = {}  # this job's value of each swept key
    config_key: str = ""
    data_key: str = ""
    code_key: str = ""  # of spkrec and its libraries
    synthetic: bool = False
    started: float = 0.0
    metric: str = "accuracy"
    same_as: str | None = None  # the job of another seed whose results it took


@dataclass
class Job:
    folder: Path
    record: JobRecord
    failure: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    draws: dict[str, Measure] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Job":
        """Read a job's folder. A damaged one counts as failed, so that the others are still summarised."""
        record = JobRecord("failed", config_key=str(folder))
        try:
            record = msgspec.convert(_read_json(folder / "job.json"), JobRecord)
            if record.status == "finished":
                metrics = msgspec.convert(_read_json(folder / "metrics.json"), dict)
                draws = read_draws(folder / DRAWS_FILE) if (folder / DRAWS_FILE).exists() else {}
                return cls(folder, record, None, metrics, draws)
        except (OSError, EOFError, ValueError, msgspec.ValidationError) as error:
            return cls(folder, record, f"its files cannot be read: {error}")
        unfinished = "interrupted, or still running" if record.status == "running" else "failed"
        return cls(folder, record, record.error or unfinished)

    @property
    def seed(self) -> int:
        return self.record.config.get(SEED, 0)

    @property
    def p_target(self) -> float | None:
        return self.record.config.get("p_target")

    @property
    def calibrated(self) -> bool:
        """Whether its scores are log-likelihood ratios."""
        return self.metrics.get("act_dcf") is not None

    @cached_property
    def settings(self) -> dict[str, Setting]:
        return as_typed(self.record.config, self.record.choices, self.record.swept)


def read_jobs(folder: Path) -> tuple[list[Job], list[Job]]:
    """The latest job of each config, and the older ones that this leaves out."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    # A single run keeps the results that it replaced in subfolders, so its own file comes first.
    files = list(folder.glob("job.json")) or sorted(folder.glob("*/job.json"))
    if not files:
        raise InputError(f"{folder}: holds no jobs; give the folder of one sweep or run")
    jobs = sorted((Job.read(file.parent) for file in files), key=lambda job: job.record.started)
    latest = {job.record.config_key: job for job in jobs}
    return list(latest.values()), [job for job in jobs if job is not latest[job.record.config_key]]


def possibly_stale(jobs: Sequence[Job], superseded: Sequence[Job]) -> list[Job]:
    """The finished jobs that started before the data or the code is known to have changed.

    A change shows where one config ran twice, with different keys.
    """
    latest = {job.record.config_key: job.record for job in jobs}
    reruns = [(job.record, latest[job.record.config_key]) for job in superseded if job.failure is None]
    changed_at = min((new.started for old, new in reruns if new.data_key != old.data_key), default=0.0)
    return [job for job in jobs if job.failure is None and job.record.started < changed_at]


def find_parameters(jobs: Sequence[Job]) -> list[str]:
    """The swept keys, then whatever else differs, as when a folder was reused for another sweep."""
    parameters = list(dict.fromkeys(key.lstrip("+~") for job in jobs for key in job.record.swept))
    groups = dict.fromkeys(group for job in jobs for group in job.record.choices)
    for key in groups | dict.fromkeys(key for job in jobs for key in job.settings):
        holders = [job for job in jobs if key in job.settings]
        differs = len({job.settings[key] for job in holders}) > 1
        if differs and not any(_explains(other, key, holders, other in groups) for other in parameters):
            parameters.append(key)
    return parameters


def _explains(parameter: str, key: str, jobs: Sequence[Job], is_group: bool) -> bool:
    """Whether `key` copies a parameter, or merely follows the option chosen for a config group."""
    pairs = {(job.settings.get(parameter), job.settings[key]) for job in jobs}
    if all(cause == effect for cause, effect in pairs):
        return True
    always_swept = all(parameter in job.record.swept for job in jobs)
    # A swept group, such as `experiment`, may also set keys outside its own name.
    in_reach = key.startswith(f"{parameter}.") or always_swept
    one_value_per_option = len(pairs) == len(dict(pairs))
    return is_group and in_reach and one_value_per_option


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
