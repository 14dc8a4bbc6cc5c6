"""Runs serial kernels on torch's own threads.

Those spin for a while after each torch operation, so a second pool would fight them for the cores.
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

MIN_WORK = 12_000_000  # multiply-adds that take as long as waking a thread and handing it the GIL
SHARES_PER_THREAD = 4  # evens out unequal items and cores that are busy elsewhere

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def _openmp() -> Any:
    """The entry to the OpenMP runtime that torch links, if it has one."""
    start = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if start:
        start.argtypes, start.restype = [Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return start


def _on_threads(task: Callable[[], None], threads: int) -> None:
    if _openmp():  # always the whole team: a smaller one would end the other threads
        _openmp()(Task(lambda _: task()), None, torch.get_num_threads(), 0)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        for _ in range(threads - 1):
            pool.submit(task)
        task()


def array(value: Any) -> Any:
    return value.detach().contiguous().numpy() if isinstance(value, torch.Tensor) else value


def spread(kernel: Callable[..., Any], items: Array, work: int, *args: Any) -> list[Any]:
    """Call `kernel(share, *args)` on consecutive shares of `items`, and return the results in order.

    `work` is a rough count of multiply-adds over all items. Tensors are passed as arrays.
    """
    if not len(items):
        return []
    args = tuple(array(arg) for arg in args)
    threads = min(torch.get_num_threads(), len(items), work // MIN_WORK)
    if threads <= 1:
        return [kernel(items, *args)]
    shares = np.array_split(items, min(threads * SHARES_PER_THREAD, len(items), work // MIN_WORK))
    results: list[Any] = [None] * len(shares)
    errors: list[BaseException] = []
    tickets = itertools.count()

    def drain() -> None:
        try:
            while not errors and (index := next(tickets)) < len(shares):
                results[index] = kernel(shares[index], *args)
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    _on_threads(drain, threads)
    if errors:
        raise errors[0]
    return results


def tiles(lengths: torch.Tensor, size: int, order: torch.Tensor | None = None) -> Array:
    """Cut sequences into rows (sequence, start, stop) of at most `size` frames, taken in `order`.

    No tile spans two sequences, so a result never depends on batch mates.
    """
    sequences = np.arange(len(lengths)) if order is None else array(order)
    frames = array(lengths)[sequences].astype(np.int64)
    counts = -(-frames // size)
    starts = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) * size
    stops = np.minimum(starts + size, np.repeat(frames, counts))
    return np.stack([np.repeat(sequences, counts), starts, stops], axis=1)


def sum_by_slot(
    kernel: Callable[..., Any], items: Array, work: int, shape: tuple[int, ...], *args: Any
) -> torch.Tensor:
    """`spread` for kernels that return (first slot, float64 sums of their slots), added into `shape`."""
    total = np.zeros(shape)
    for first, sums in spread(kernel, items, work, *args):
        total[first : first + len(sums)] += sums
    return torch.from_numpy(total)
