"""Checking and timing one kernel against its torch form."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spkrec import kernels
from spkrec.diagnosis.cases import Arguments, Kernel

REPEATS = 7


def _on(device: torch.device, arguments: Arguments, double: bool = False) -> list[Any]:
    def moved(tensor: Tensor) -> Tensor:
        return tensor.to(device, torch.float64 if double and tensor.is_floating_point() else tensor.dtype)

    return [moved(value) if isinstance(value, Tensor) else value for value in arguments]


def compare(kernel: Kernel, sizes: Arguments, device: torch.device, scaled: bool = False) -> None:
    """Raise unless the kernel gives what the torch form gives in float64.

    With `scaled`, errors count relative to the largest value, as suits long sums whose terms cancel.
    """
    arguments = kernel.arguments(sizes)
    with kernels.use("torch"):
        expected = kernel.primitive(*_on(device, arguments, double=True))
    actual = getattr(kernel.kernel_module, kernel.name)(*_on(device, arguments))
    outputs = [(actual, expected)] if isinstance(expected, Tensor) else zip(actual, expected, strict=True)
    for found, wanted in outputs:
        scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) if scaled else 1
        rtol, atol = kernel.tolerance, kernel.tolerance * scale
        torch.testing.assert_close(found.double(), wanted.double(), rtol=rtol, atol=atol, equal_nan=True)


def _median_seconds(call: Callable[[], Any], device: torch.device) -> float:
    times = []
    for _ in range(REPEATS):  # the first call warms up, and the median ignores it
        started = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def try_kernel(kernel: Kernel, device: torch.device) -> dict[str, float]:
    """Raise if the kernel is wrong on any case. Return each form's seconds on the typical case."""
    for sizes in kernel.awkward:
        compare(kernel, sizes, device)
    compare(kernel, kernel.typical, device, scaled=True)
    arguments = _on(device, kernel.arguments(kernel.typical))
    seconds = {}
    for backend in ("torch", "triton"):
        with kernels.use(backend):
            seconds[f"{backend}_seconds"] = _median_seconds(lambda: kernel.primitive(*arguments), device)
    return seconds
