"""A job's folder: its name, what it holds, and how it is reused without losing a result or a user's file."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from spkrec.errors import InputError
from spkrec.evaluation.draw_files import DRAWS_FILE
from spkrec.evaluation.recording_files import RECORDINGS_FILE
from spkrec.files import digest, write_json
from spkrec.recognizer.model_files import MODEL_FILE
from spkrec.reporting import projector
from spkrec.training.origin import CONFIG_FILE

Record = dict[str, Any]  # the contents of job.json
KEYS = ("config_key", "data_key", "system_key")  # two jobs that agree on these have the same results
RESULTS = ("metrics.json", "scores.csv", MODEL_FILE)
ANALYSES = (RECORDINGS_FILE, DRAWS_FILE, projector.VECTORS, projector.LABELS, projector.CONFIG)
FIGURES = ("confusion.png", "det.png", "score_histogram.png", "*_score_histogram.png")
EVENTS = ("events.out.*.job", "events.out.*.curves")
OF_THE_CONFIG = (CONFIG_FILE, "events.out.*.config", "events.out.*.hparams", "metrics.csv", "hparams.yaml")
COMPUTED = (*RESULTS, *ANALYSES, *FIGURES, *EVENTS)
OUTPUTS = ("job.json", "error.txt", *COMPUTED, *OF_THE_CONFIG)


def job_folder(sweep: Path, record: Record) -> Path:
    """Named by the swept values and by a digest of config and data, not by its place in the grid."""
    key = _key(record)[:8]
    values = {name: Path(v).name if isinstance(v, str) else v for name, v in record["swept"].items()}
    label = ",".join(f"{name}={'null' if value is None else value}" for name, value in sorted(values.items()))
    label = re.sub(r"[^\w=,.+-]+", "_", label, flags=re.ASCII)[:150] or "job"
    return next(sweep.glob(f"*-{key}"), sweep / f"{label}-{key}")


def finished_metrics(folder: Path, record: Record) -> dict[str, Any] | None:
    """The metrics of this very job, if it has finished here and its results are all still there."""
    previous = read_record(folder)
    if not (previous and previous["status"] == "finished" and _key(previous) == _key(record)):
        return None
    return _read(folder / "metrics.json") if all((folder / name).exists() for name in RESULTS) else None


def renew(folder: Path, record: Record) -> None:
    """Make a finished job the latest again, under this command's names. The rest of its record stays."""
    asked = {key: record[key] for key in ("started", "metric", "swept", "choices")}
    write_json(folder / "job.json", (read_record(folder) or record) | asked)


def claim(folder: Path, record: Record) -> None:
    """Make room for a job. Finished results move to a subfolder, and a failed attempt is deleted."""
    previous = read_record(folder)
    outputs = [path for pattern in OUTPUTS for path in folder.glob(pattern)]
    if previous and previous["status"] == "finished":
        archive = folder / f"earlier-{int(previous['started'] * 1000)}"
        archive.mkdir(exist_ok=True)
        for path in reversed(outputs):  # job.json last, so that a kill here leaves the folder recognisable
            path.rename(archive / path.name)
    elif previous or folder.name.endswith(f"-{_key(record)[:8]}"):
        for path in outputs:
            path.unlink()
    elif outputs:
        raise InputError(
            f"{outputs[0]} is not from a spkrec run, and would be overwritten; use another folder"
        )
    write_json(folder / "job.json", record)


def copy_results(source: Path, folder: Path) -> None:
    for pattern in COMPUTED:
        for path in source.glob(pattern):
            shutil.copy(path, folder)


def _key(record: Record) -> str:
    return digest([record[key] for key in KEYS])


def read_record(folder: Path) -> Record | None:
    record = _read(folder / "job.json")
    return record if record and record.keys() >= {"status", "started", *KEYS} else None


def _read(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) else None
