"""The one place that chooses between a primitive's torch form and its kernels.

The torch form, in `spkrec.functional`, is the definition: differentiable, for any device and dtype.
A kernel has the same name and arguments, in the module of the same name under `cpu/` or `cuda/`.
"""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar, cast

import torch

from spkrec.kernels.precision import full_precision

__all__ = ["full_precision", "primitive", "uncompiled", "use"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Backend = Literal["auto", "torch", "triton"]

_chosen: ContextVar[Backend | None] = ContextVar("spkrec_kernels", default=None)


@contextmanager
def use(backend: Backend) -> Iterator[None]:
    """Within the block, run the torch forms ("torch") or the Triton kernels ("triton").

    The environment variable SPKREC_KERNELS does the same for a whole process.
    """
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def _kernel_package(tensors: list[torch.Tensor], dtype: torch.dtype, triton: bool) -> str | None:
    backend = _chosen.get() or os.environ.get("SPKREC_KERNELS", "auto")
    needs_gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    transformed = torch._C._are_functorch_transforms_active()
    if backend == "torch" or needs_gradients or transformed or tensors[0].dtype != dtype:
        return None
    # The Triton kernels have not run on a card, so CUDA keeps the torch forms unless asked.
    if backend == "triton" and triton and (tensors[0].is_cuda or os.environ.get("TRITON_INTERPRET") == "1"):
        return "cuda"
    return "cpu" if tensors[0].is_cpu else None


def primitive(
    dtype: torch.dtype = torch.float32, triton: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Mark a torch function as having a Numba kernel, and maybe a Triton one, for a first tensor of `dtype`.

    Autocast and TF32 are off inside: likelihoods and distances lose decisions with fewer bits.
    """

    def decorate(definition: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        module = definition.__module__.rpartition(".")[2]

        @functools.cache
        def kernel(package: str) -> Callable[..., Result]:
            return getattr(importlib.import_module(f"{__name__}.{package}.{module}"), definition.__name__)

        def dispatch(*args: Any, **kwargs: Any) -> Result:
            tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
            package = _kernel_package(tensors, dtype, triton)
            if package == "cpu":  # Numba heeds none of torch's settings
                return kernel(package)(*args, **kwargs)
            with full_precision(tensors[0].device):
                return (kernel(package) if package else definition)(*args, **kwargs)

        return cast(Callable[Arguments, Result], functools.wraps(definition)(uncompiled(dispatch)))

    return decorate


def uncompiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`torch.compiler.disable`, without importing the compiler for those who never use it."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call
