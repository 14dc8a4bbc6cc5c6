"""Whole commands from start to exit, each with an empty feature cache."""

import contextlib
import csv
import functools
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
import psutil
import soundfile
import torch
from harness import Measure, Peer, Race

COPIES = 10


def tree_megabytes(process: psutil.Popen) -> float:
    with contextlib.suppress(psutil.NoSuchProcess):
        return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]) / 1e6
    return 0.0


def run_cold(arguments: list[str]) -> Measure:
    """Run Python in an empty folder. The result is the accuracies that it leaves there, or else prints."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        environment, peak = os.environ | {"SPKREC_CACHE": str(Path(folder) / "cache")}, 0.0
        start = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        while process.poll() is None:
            peak = max(peak, tree_megabytes(process))
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        output.seek(0)
        printed = output.read().decode()
        if process.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{printed}")
        accuracies = [json.loads(path.read_text())["accuracy"] for path in Path(folder).rglob("metrics.json")]
        return Measure(seconds, peak, accuracies or json.loads(printed.splitlines()[-1]))


def best_of(repeats: int, arguments: list[str], device: torch.device) -> Measure:
    return min((run_cold(arguments) for _ in range(repeats)), key=lambda found: found.seconds)


def enlarge(manifest: Path, folder: Path) -> Path:
    """Each recording COPIES times, with its own faint noise so that no cache takes it for another."""
    generator = np.random.default_rng(0)
    with manifest.open(newline="") as source, (folder / "large.csv").open("w", newline="") as target:
        writer = csv.writer(target)
        writer.writerow(["path", "speaker", "split"])
        for number, row in enumerate(csv.DictReader(source)):
            signal, rate = soundfile.read(manifest.parent / row["path"])
            for name in (f"{number}-{copy}.flac" for copy in range(COPIES)):
                noise = 3e-3 * signal.std() * generator.standard_normal(len(signal))
                soundfile.write(folder / name, (signal + noise).clip(-1, 1), rate)
                writer.writerow([name, row["speaker"], row["split"]])
    return folder / "large.csv"


def manifests() -> Iterator[tuple[str, Path, int]]:
    """A name, a manifest and how often to repeat: the first run on a machine also compiles the kernels."""
    if "SPKREC_CORPORA" not in os.environ:
        print("whole commands are skipped: SPKREC_CORPORA is not set", file=sys.stderr)
        return
    manifest = Path(os.environ["SPKREC_CORPORA"]).resolve() / "librispeech" / "cross_chapter.csv"
    yield "LibriSpeech", manifest, 2
    with tempfile.TemporaryDirectory() as folder:
        yield f"LibriSpeech × {COPIES}", enlarge(manifest, Path(folder)), 1


def spkrec_run(manifest: Path, device: torch.device, *overrides: str) -> list[str]:
    return ["-m", "spkrec", "run", *overrides, f"data.path={manifest}", f"trainer.accelerator={device.type}"]


def as_accurate(ours: list[float], theirs: list[float]) -> tuple[bool, str]:
    agrees = len(ours) == len(theirs) and mean(ours) >= mean(theirs) - 0.03
    return agrees, f"identify {mean(ours):.1%} and {mean(theirs):.1%}"


def experiment(name: str, device: torch.device) -> Iterator[Race]:
    for corpus, manifest, repeats in manifests():
        script = Peer("script", [[str(Path(__file__).with_name("peer_script.py")), name, str(manifest)]])
        ours = spkrec_run(manifest, device, f"experiment={name}")
        yield Race(
            f"`experiment={name}`, {corpus}", ours, [script], as_accurate, functools.partial(best_of, repeats)
        )


def sweep_overhead(device: torch.device) -> Iterator[Race]:
    def check(sweep: list[float], job: list[float]) -> tuple[bool, str]:
        return len(job) == 1 and job[0] in sweep, "the job's accuracy is in the sweep"

    for corpus, manifest, repeats in itertools.islice(manifests(), 1):
        sweep = spkrec_run(manifest, device, "experiment=codebook_size")
        job = Peer("spkrec, one of the 24 jobs", [[*sweep, "features=lsp", "model.codes=32"]])
        yield Race(
            f"`experiment=codebook_size`, {corpus}", sweep, [job], check, functools.partial(best_of, repeats)
        )


CASES = {name: functools.partial(experiment, name) for name in ("codebook_size", "ubm_baseline")}
CASES["sweep_overhead"] = sweep_overhead
