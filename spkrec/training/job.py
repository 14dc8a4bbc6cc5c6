"""A job's folder and status: what lets a sweep skip finished work, survive failures and never overwrite."""

import json
import re
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import torch

from spkrec.errors import InputError
from spkrec.files import digest, source_digest, write_json
from spkrec.recognizer.api import MODEL_FILE, load_run
from spkrec.reporting.job import JobLog
from spkrec.training.loop import external_rank
from spkrec.training.runner import Run
from spkrec.training.settings import prepare

NO_EFFECT_ON_RESULTS = ("trainer", "cache_dir", "metric")
OUTPUTS = (
    "job.json",
    "metrics.json",
    "scores.csv",
    MODEL_FILE,
    "error.txt",
    "events.out.tfevents.*",
    "*.png",
)


def run_job(
    config: dict[str, Any], choices: dict[str, str], swept: dict[str, Any], folder: Path, in_sweep: bool
) -> tuple[Path, dict[str, Any] | None]:
    """Run or skip one job in `folder` or, `in_sweep`, in a folder of its own below it.

    Returns that folder and the metrics, or None in their place after a failure, whose cause is printed.
    """
    ignored = [key for key in NO_EFFECT_ON_RESULTS if not any(name.startswith(key) for name in swept)]
    record: dict[str, Any] = {"status": "running", "error": None, "config": config, "choices": choices}
    record |= {"swept": swept, "config_key": digest({k: v for k, v in config.items() if k not in ignored})}
    record |= {
        "data_key": "",
        "system_key": "",
        "synthetic": False,
        "started": time.time(),
        "metric": config["metric"],
    }
    root, placed = folder, False
    try:
        torch.manual_seed(config["seed"])  # for users' own modules
        settings, system = prepare(config)
        corpus = settings.data.load(settings.seed, Path(settings.cache_dir).expanduser())
        given = settings.background and load_run(Path(settings.background)).fingerprint()
        names = sorted(row.name for row in corpus.split("test"))  # scores.csv spells them
        record["data_key"] = digest(corpus.fingerprint(), names, source_digest(), given)
        record["system_key"] = system.fingerprint()  # covers users' own code and pretrained weights
        record["synthetic"] = corpus.synthetic
        folder = _job_folder(root, record) if in_sweep else root
        previous, metrics = _read(folder / "job.json"), _read(folder / "metrics.json")
        if previous and metrics and previous["status"] == "finished" and _same_job(previous, record):
            write_json(folder / "job.json", record | {"status": "finished"})  # it is the latest again
            return folder, metrics | {"skipped": True}
        torch.set_num_threads(settings.trainer.threads or torch.get_num_threads())
        if external_rank(settings.trainer):  # other ranks help to train, and write nothing
            Run(settings, system, corpus, None).train()
            return folder, {}
        _claim(folder, record)
        placed = True
        with JobLog(folder, corpus.synthetic) as log:
            log.config(config)
            run = Run(settings, system, corpus, log)
            run.train()
            metrics = run.finish(config, folder)
        write_json(folder / "metrics.json", metrics)
        write_json(folder / "job.json", record | {"status": "finished"})
        return folder, metrics
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        print(f"error: {cause}", file=sys.stderr)
        if placed or in_sweep:
            if not placed:
                _claim(folder := _job_folder(root, record), record)
            write_json(folder / "job.json", record | {"status": "failed", "error": cause})
            (folder / "error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        elif not isinstance(error, InputError | OSError):
            raise
        return folder, None


def _read(path: Path) -> dict[str, Any] | None:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def _same_job(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return _key(a) == _key(b)


def _key(record: dict[str, Any]) -> str:
    return digest(record["config_key"], record["data_key"], record["system_key"])


def _job_folder(sweep: Path, record: dict[str, Any]) -> Path:
    """Named by the swept values and by a digest of config and data, not by its place in the grid."""
    key = _key(record)[:8]
    values = {
        name: Path(value).name if isinstance(value, str) else value for name, value in record["swept"].items()
    }
    label = ",".join(f"{name}={'null' if value is None else value}" for name, value in sorted(values.items()))
    label = re.sub(r"[^\w=,.+-]+", "_", label, flags=re.ASCII)[:150] or "job"
    return next(sweep.glob(f"*-{key}"), sweep / f"{label}-{key}")


def _claim(folder: Path, record: dict[str, Any]) -> None:
    """Make room for a job. Another job's results move to a subfolder; this one's failed attempt goes."""
    previous = _read(folder / "job.json")
    if previous:
        kept = previous["status"] == "finished" and not _same_job(previous, record)
        archive = folder / f"earlier-{int(previous['started'] * 1000)}"
        for path in [path for pattern in OUTPUTS for path in folder.glob(pattern)]:
            if kept:
                archive.mkdir(exist_ok=True)
                path.rename(archive / path.name)
            elif path.suffix != ".png":
                path.unlink()
    write_json(folder / "job.json", record)
