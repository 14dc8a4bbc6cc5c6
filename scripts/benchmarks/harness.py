"""Times spkrec beside its peers, checks that they agree, and writes the rows of the table."""

import contextlib
import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

Run = Any  # a function without arguments, unless the race has its own way to measure
Check = Callable[[Any, Any], tuple[bool, str]]  # (our result, the peer's) -> whether they agree, and how well

HEADER = (
    "| work | device | spkrec, ms | MB | peer | peer, ms | MB | speed-up | agreement |\n"
    "| --- | --- | ---: | ---: | --- | ---: | ---: | ---: | --- |"
)
SECONDS_PER_MEASURE = 1.0
SLOW_SECONDS = 5.0  # a run this long is repeated only once


class Measure(NamedTuple):
    seconds: float
    megabytes: float | None
    result: Any


@dataclass
class Peer:
    name: str
    runs: list[Run]  # ways to do the same work; the fastest counts
    scale: float = 1.0  # where a loop over like items is too slow to finish, it runs 1 / scale of them


def _resident(name: str) -> float:
    return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _watch_memory(device: torch.device) -> Callable[[], float | None]:
    """Start a new high-water mark. The function returned reads how far memory rose above its level now."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return lambda: (torch.cuda.max_memory_allocated() - held) / 1e6 or None
    with contextlib.suppress(OSError, AttributeError):  # needs Linux and glibc
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        resident = _resident("VmRSS")
        return lambda: max(_resident("VmHWM") - resident, 0)
    return lambda: None


def measure(run: Run, device: torch.device) -> Measure:
    """The best time of several runs after a warm-up, and the peak memory of the first of them."""

    def timed() -> tuple[float, Any]:
        start = time.perf_counter()
        result = run()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start, result

    timed()
    peak = _watch_memory(device)
    seconds, result = timed()
    megabytes, times = peak(), [seconds]
    while seconds < SLOW_SECONDS and (len(times) < 3 or sum(times) < SECONDS_PER_MEASURE):
        times.append(timed()[0])
    return Measure(min(times), megabytes, result)


def to_numpy(values: Any) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)


def within(tolerance: float) -> Check:
    def check(ours: Any, theirs: Any) -> tuple[bool, str]:
        gap = np.abs(to_numpy(ours)[: len(theirs)] - to_numpy(theirs)).max()
        return bool(gap <= tolerance), f"within {gap:.0e}" if gap else "equal"

    return check


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


@dataclass
class Race:
    work: str
    ours: Run
    peers: list[Peer] = field(default_factory=list)
    check: Check = field(default=within(1e-3))
    measure: Callable[[Any, torch.device], Measure] = field(default=measure)

    def rows(self, device: torch.device, label: str) -> Iterator[tuple[bool, str]]:
        """For each peer: whether it agrees, and its row of the table."""
        ours = self.measure(self.ours, device)
        left = f"| {self.work} | {label} | {_number(1e3 * ours.seconds)} | {_number(ours.megabytes)} |"
        if not self.peers:
            yield True, left + " | | | | |"
        for peer in self.peers:
            theirs = min((self.measure(run, device) for run in peer.runs), key=lambda found: found.seconds)
            agrees, how = self.check(ours.result, theirs.result)
            seconds = theirs.seconds * peer.scale
            name = peer.name if peer.scale == 1 else f"{peer.name}, from 1/{peer.scale:g} of the work"
            cells = [
                name,
                _number(1e3 * seconds),
                _number(theirs.megabytes),
                f"{_number(seconds / ours.seconds)}×",
            ]
            yield agrees, f"{left} {' | '.join(cells)} | {how if agrees else f'**no**: {how}'} |"


def at_sizes(race: Callable[..., Race], *sizes: tuple[Any, ...]) -> Callable[[torch.device], Iterator[Race]]:
    return lambda device: (race(device, *size) for size in sizes)
