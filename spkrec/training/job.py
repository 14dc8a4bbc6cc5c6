"""One job from config to status: what lets a sweep skip finished work and survive failures."""

import functools
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object

from spkrec.data.cache import Cache
from spkrec.data.recording import Corpus
from spkrec.errors import InputError
from spkrec.files import digest, write_json
from spkrec.provenance import code_digest
from spkrec.ranks import Ranks
from spkrec.recognizer import Background, System
from spkrec.reporting import hparams
from spkrec.reporting.job import JobLog, log_config
from spkrec.reporting.settings import as_typed
from spkrec.training.arguments import deciding
from spkrec.training.corpora import Corpora
from spkrec.training.driver import RunDriver
from spkrec.training.folders import Record, claim, copy_results, finished_metrics, job_folder, renew
from spkrec.training.given import SetUp, refuse_seen_tests, set_up
from spkrec.training.loggers import Curves
from spkrec.training.origin import origin, write_config
from spkrec.training.outputs import report
from spkrec.training.ranks import join_launched, launched_rank, started
from spkrec.training.runner import Run
from spkrec.training.seeds import Twin, find_twin, has_drawn, may_use_seed
from spkrec.training.settings import Settings

NO_EFFECT_ON_RESULTS = ("cache_dir", "metric")


@dataclass
class _Job:
    """What a rank needs to do its part."""

    config: dict[str, Any]
    settings: Settings
    system: System
    given: Background | None
    corpus: Corpus
    devices: list[torch.device]

    def run(self, ranks: Ranks, folder: Path, curves: Curves) -> Run:
        driver = RunDriver(self.settings, self.devices, ranks, folder, curves)
        run = Run(self.system, self.corpus, self.given, driver)
        run.train()
        return run


def run_job(
    config: dict[str, Any],
    choices: dict[str, str],
    swept: dict[str, Any],
    root: Path,
    in_sweep: bool,
    corpora: Corpora,
    overrides: list[str] | None = None,
    turn: int = 0,
) -> tuple[Path, dict[str, Any] | None]:
    """Run or skip one job in `root` or, `in_sweep`, in a folder of its own below it. `turn` picks its card.

    Returns that folder and the metrics, or None in their place after a failure, whose cause is printed.
    """
    record, folder, claimed = _record(config, choices, swept), root, False
    try:
        asked = functools.partial(set_up, config, overrides, choices.get("experiment"))
        config, settings, system, given = asked()
        record = _record(config, choices, swept)
        corpus = corpora.load(settings, system.channel.sample_rate)
        if given and not settings.data.allow_overlap:
            refuse_seen_tests(given, corpus)
        job = _Job(config, settings, system, given, corpus, settings.hardware.local_devices(turn))
        record |= _keys(job)
        # Equal for jobs of the same data, code and system whose configs differ in `seed` alone.
        unseeded = _config_key(config | {"seed": None}, swept)
        record["seedless_key"] = digest(unseeded, record["data_key"], record["system_key"])
        folder = job_folder(root, record) if in_sweep else root
        ranks = Ranks()
        if settings.hardware.launched:
            ranks = join_launched(job.devices[launched_rank() % len(job.devices)])
        if launched_rank():  # other ranks help, and write nothing
            if settings.hardware.launched and not ranks.from_first(False):
                with _threads(settings.hardware.threads):
                    job.run(ranks, folder, Curves()).score()
            return folder, {}
        # A search may launch the same job twice at once; the second waits, and finds it finished.
        with Cache(settings.cache).lock("locks", digest(folder)):
            metrics = finished_metrics(folder, record)
            twin = find_twin(folder, record) if in_sweep and not metrics else None
            ranks.from_first(bool(metrics or twin))  # the other ranks learn whether there is work
            if metrics:
                renew(folder, record)
                return folder, metrics | {"skipped": True}
            made_by = origin(folder, job.devices[0])
            record |= made_by
            claim(folder, record)
            claimed = True
            write_config(folder, config, choices.get("experiment"))
            log_config(folder, config, made_by, corpus.synthetic)
            if twin:
                metrics = _take_from(twin, job, folder, record)
            else:
                metrics = _lead(job, asked, ranks, folder, record, in_sweep)
            hparams.write_row(folder, {**as_typed(config, choices, swept), "synthetic": corpus.synthetic})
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
        place = f"{folder.name}: " if in_sweep else ""
        trace = "" if isinstance(error, InputError | OSError) else f" (see {folder / 'error.txt'})"
        print(f"error: {place}{cause}{trace}", file=sys.stderr)
        return folder, None


def _lead(
    job: _Job, asked: Callable[[], SetUp], ranks: Ranks, folder: Path, record: Record, in_sweep: bool
) -> dict[str, Any]:
    """The first rank's work. It starts the other ranks, if they are wanted and not running."""
    threads = job.settings.hardware.threads
    with ExitStack() as stack:
        if len(job.devices) > ranks.count:
            threads = threads or max(torch.get_num_threads() // len(job.devices), 1)
            work = functools.partial(_help, asked, job.corpus, job.devices, threads, folder)
            ranks = stack.enter_context(started(job.devices, work))
        stack.enter_context(_threads(threads))
        record["threads"] = torch.get_num_threads()
        curves = stack.enter_context(Curves(job.settings.logger, folder))
        run = job.run(ranks, folder, curves)
        seed_matters = may_use_seed(run, job.config)
        trials = run.score()
        record["seed_matters"] = seed_matters or has_drawn(job.settings.seed)
        with JobLog(folder, job.corpus.synthetic) as log:
            metrics = report(run, trials, folder, log)
            if not in_sweep:
                log.headline(metrics, job.settings.metric)
        curves.log_results(job.config, metrics)
    return metrics


def _take_from(twin: Twin, job: _Job, folder: Path, record: Record) -> dict[str, Any]:
    copy_results(twin.folder, folder)
    record |= {key: twin.record[key] for key in ("threads", "device", "device_name", "seed_matters")}
    record["same_as"] = twin.folder.name
    with Curves(job.settings.logger, folder) as curves:
        curves.log_results(job.config, twin.metrics)
    return twin.metrics | {
        "training": [f"the seed changes nothing, so it took the results of {twin.folder.name}"]
    }


def _help(
    asked: Callable[[], SetUp],
    corpus: Corpus,
    devices: list[torch.device],
    threads: int,
    folder: Path,
    ranks: Ranks,
) -> None:
    with _threads(threads):
        _Job(*asked(), corpus, devices).run(ranks, folder, Curves()).score()
    ranks.gather(None)  # wait to be ended, so that the first rank never finds a peer gone


def _record(config: dict[str, Any], choices: dict[str, str], swept: dict[str, Any]) -> Record:
    return {
        "status": "running",
        "error": None,
        "started": time.time(),
        "metric": config["metric"],
        "synthetic": False,
        "config_key": _config_key(config, swept),
        "data_key": "",
        "system_key": "",
        "swept": swept,
        "choices": choices,
        "config": config,
    }


def _config_key(config: dict[str, Any], swept: dict[str, Any]) -> str:
    """A sweep over what has no effect on results, such as the threads, still gets a job for each value."""
    kept = {key: value for key, value in config.items() if key not in NO_EFFECT_ON_RESULTS}
    anyway = {
        key: value for key, value in swept.items() if key.startswith(("trainer", *NO_EFFECT_ON_RESULTS))
    }
    return digest(kept | {"trainer": deciding(config["trainer"])} | anyway)


def _keys(job: _Job) -> Record:
    settings, corpus = job.settings, job.corpus
    tests = sorted((row.key, sorted(row.extra.items())) for row in corpus.split("test"))  # as in the results
    objects = [*settings.callbacks.values(), settings.optimizer, settings.scheduler]
    code = code_digest(*(get_object(spec["_target_"]) for spec in objects if spec))
    return {
        "data_key": digest(corpus.fingerprint(), tests, job.given and job.given.digest, code_digest()),
        "system_key": digest(job.system.fingerprint(), code),  # covers users' own code and pretrained weights
        "code_key": code_digest(),
        "synthetic": corpus.synthetic,
    }


@contextmanager
def _threads(threads: int | None) -> Iterator[None]:
    """One job's setting must not outlast it."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
