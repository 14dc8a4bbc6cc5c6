"""Runs serial kernels on torch's own threads.

Torch's threads spin for a while after each operation, so a second pool would compete with them for the cores.
Numba's own `prange` would kill any process that forks afterwards, DataLoader workers among them.
"""

import ctypes
import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from spkrec.kernels.cpu.blocks import Array
from spkrec.kernels.cpu.compiled import kernel

MIN_WORK = 12_000_000  # multiply-adds that take as long as waking a thread and handing it the GIL
SHARES_PER_THREAD = 4  # evens out unequal items and cores that are busy elsewhere

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def _openmp() -> Any:
    """The function that starts a parallel region in torch's OpenMP runtime; None if torch has none."""
    start = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if start:
        start.argtypes, start.restype = [Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return start


def _on_threads(task: Callable[[], None], threads: int) -> None:
    """Run `task` once on each of at least `threads` threads, this one included, and wait for them all."""
    if _openmp():  # use all of torch's threads: OpenMP would shut down those that are left out
        _openmp()(Task(lambda _: task()), None, torch.get_num_threads(), 0)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        for _ in range(threads - 1):
            pool.submit(task)
        task()


def array(value: Any) -> Any:
    """A tensor as a contiguous NumPy array, without a copy if possible. Other values pass through."""
    return value.contiguous().numpy(force=True) if isinstance(value, torch.Tensor) else value


def spread(function: Callable[..., Any], items: Array, work: int, *args: Any) -> list[Any]:
    """Call `function(share, *args)` on consecutive shares of `items`, and return the results in order.

    `work` is a rough count of multiply-adds over all items. Tensors are passed as arrays.
    """
    if not len(items):
        return []
    args = tuple(map(array, args))
    threads = min(torch.get_num_threads(), len(items), work // MIN_WORK)
    if threads <= 1:
        return [function(items, *args)]
    shares = np.array_split(items, min(threads * SHARES_PER_THREAD, len(items), work // MIN_WORK))
    results: list[Any] = [None] * len(shares)
    errors: list[BaseException] = []
    share_numbers = itertools.count()

    def take_shares() -> None:
        try:
            while not errors and (index := next(share_numbers)) < len(shares):
                results[index] = function(shares[index], *args)
        except BaseException as error:  # an exception cannot cross OpenMP's C code, so it is raised below
            errors.append(error)

    _on_threads(take_shares, threads)
    if errors:
        raise errors[0]
    return results


@kernel
def _tiles(lengths: Array, size: int, order: Array) -> Array:
    count = 0
    for sequence in order:
        count += (lengths[sequence] + size - 1) // size
    rows, row = np.empty((count, 3), np.int64), 0
    for sequence in order:
        for start in range(0, lengths[sequence], size):
            rows[row, 0], rows[row, 1], rows[row, 2] = sequence, start, min(start + size, lengths[sequence])
            row += 1
    return rows


def tiles(lengths: torch.Tensor, size: int, groups: torch.Tensor | None = None) -> Array:
    """Cut sequences into rows (sequence, start, stop) of at most `size` frames, in order of their `groups`.

    No tile spans two sequences, so a result never depends on batch mates.
    """
    frames = array(lengths).astype(np.int64, copy=False)
    order = np.arange(len(frames)) if groups is None else array(groups).argsort(kind="stable")
    return _tiles(frames, size, order)


def sum_by_slot(
    function: Callable[..., Any], items: Array, work: int, shape: tuple[int, ...], *args: Any
) -> torch.Tensor:
    """Run `function` as `spread` does, and add up its results in a float64 tensor of `shape` (slots, ...).

    Each call returns the first slot that it met, and the sums of that slot and those after it.
    """
    parts = spread(function, items, work, *args)
    if len(parts) == 1 and parts[0][1].shape == shape:
        return torch.from_numpy(parts[0][1])
    total = np.zeros(shape)
    for first, sums in parts:
        total[first : first + len(sums)] += sums
    return torch.from_numpy(total)
