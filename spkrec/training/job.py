"""One job from config to status: what lets a sweep skip finished work and survive failures."""

import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from spkrec.data.recording import Corpus
from spkrec.errors import InputError
from spkrec.files import digest, source_digest, write_json
from spkrec.recognizer.api import load_run
from spkrec.reporting.job import JobLog
from spkrec.training.corpora import Corpora
from spkrec.training.folders import Record, claim, finished_metrics, job_folder
from spkrec.training.ranks import launched_rank
from spkrec.training.runner import Run
from spkrec.training.settings import Settings, prepare

NO_EFFECT_ON_RESULTS = ("trainer", "cache_dir", "metric")


def run_job(
    config: dict[str, Any],
    choices: dict[str, str],
    swept: dict[str, Any],
    root: Path,
    in_sweep: bool,
    corpora: Corpora,
) -> tuple[Path, dict[str, Any] | None]:
    """Run or skip one job in `root` or, `in_sweep`, in a folder of its own below it.

    Returns that folder and the metrics, or None in their place after a failure, whose cause is printed.
    """
    record, folder, claimed = _record(config, choices, swept), root, False
    try:
        settings, system = prepare(config)
        corpus = corpora.load(settings, system.channel.sample_rate)
        given = load_run(Path(settings.background).expanduser()) if settings.background else None
        record["data_key"] = digest(_data_key(corpus), given and given.fingerprint(), source_digest())
        record["system_key"] = system.fingerprint()  # covers users' own code and pretrained weights
        record["synthetic"] = corpus.synthetic
        folder = job_folder(root, record) if in_sweep else root
        if launched_rank():  # other ranks help to train, and write nothing
            if settings.trainer.launched and not finished_metrics(folder, record):
                with _threads(settings, record):
                    Run(settings, system, corpus, given, None).train()
            return folder, {}
        # A search may launch the same job twice at once; the second waits, and finds it finished.
        with FileLock(settings.cache / "locks" / digest(folder)), _threads(settings, record):
            if metrics := finished_metrics(folder, record):
                write_json(folder / "job.json", record | {"status": "finished"})  # it is the latest again
                return folder, metrics | {"skipped": True}
            claim(folder, record)
            claimed = True
            with JobLog(folder, corpus.synthetic) as log:
                log.config(config)
                run = Run(settings, system, corpus, given, log)
                run.train()
                metrics = run.finish(config, folder)
            write_json(folder / "metrics.json", metrics)
            write_json(folder / "job.json", record | {"status": "finished"})
        return folder, metrics
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if in_sweep and not claimed and not launched_rank():
            claim(folder := job_folder(root, record), record)
            claimed = True
        if claimed:
            write_json(folder / "job.json", record | {"status": "failed", "error": cause})
            (folder / "error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        elif not isinstance(error, InputError | OSError):
            raise
        trace = "" if isinstance(error, InputError | OSError) else f" (see {folder / 'error.txt'})"
        print(f"error: {f'{folder.name}: ' * in_sweep}{cause}{trace}", file=sys.stderr)
        return folder, None


def _record(config: dict[str, Any], choices: dict[str, str], swept: dict[str, Any]) -> Record:
    ignored = [key for key in NO_EFFECT_ON_RESULTS if not any(name.startswith(key) for name in swept)]
    return {
        "status": "running",
        "error": None,
        "started": time.time(),
        "metric": config["metric"],
        "synthetic": False,
        "config_key": digest({key: value for key, value in config.items() if key not in ignored}),
        "data_key": "",
        "system_key": "",
        "swept": swept,
        "choices": choices,
        "config": config,
    }


def _data_key(corpus: Corpus) -> str:
    return digest(corpus.fingerprint(), sorted(row.name for row in corpus.split("test")))  # as in scores.csv


@contextmanager
def _threads(settings: Settings, record: Record) -> Iterator[None]:
    """One job's setting must not outlast it."""
    before = torch.get_num_threads()
    record["threads"] = settings.trainer.threads or before
    torch.set_num_threads(record["threads"])
    try:
        yield
    finally:
        torch.set_num_threads(before)
