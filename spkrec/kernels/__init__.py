"""The one place that chooses between a primitive's torch form and its kernels.

The torch form, in `spkrec.functional`, is the definition: differentiable, for any device and dtype.
A kernel has the same name and arguments, in the module of the same name under `cpu/` or `cuda/`.
A Triton kernel returns NotImplemented for sizes that it leaves to the torch form.
"""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar, cast

import torch

from spkrec.kernels import verdicts
from spkrec.kernels.precision import full_precision

__all__ = ["full_precision", "primitive", "uncompiled", "use"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Backend = Literal["auto", "torch", "triton"] | frozenset[str]

_chosen: ContextVar[Backend | None] = ContextVar("spkrec_kernels", default=None)


@contextmanager
def use(backend: Backend) -> Iterator[None]:
    """Choose the kernels within a block.

    "torch" runs only the torch forms, "triton" every Triton kernel, and a frozenset the Triton kernels that
    it names. The environment variable SPKREC_KERNELS makes either of the first two choices for a process.
    """
    token = _chosen.set(backend)
    try:
        yield
    finally:
        _chosen.reset(token)


def _triton_chosen(name: str, backend: str | frozenset[str], device: torch.device) -> bool:
    """Unless it is asked for, a Triton kernel runs only where `spkrec doctor` has approved it."""
    if isinstance(backend, frozenset):
        return name in backend
    return backend == "triton" or name in verdicts.approved(device)


def _kernel_package(name: str, tensors: list[torch.Tensor], dtype: torch.dtype, triton: bool) -> str | None:
    """Where this call's kernel is: "cpu" or "cuda". None if the torch form must run."""
    backend = _chosen.get() or os.environ.get("SPKREC_KERNELS", "auto")
    needs_gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    transformed = torch._C._are_functorch_transforms_active()
    if backend == "torch" or needs_gradients or transformed or tensors[0].dtype != dtype:
        return None
    on_card = triton and (tensors[0].is_cuda or verdicts.interpreted())
    if on_card and _triton_chosen(name, backend, tensors[0].device):
        return "cuda"
    return "cpu" if tensors[0].is_cpu else None


def primitive(
    dtype: torch.dtype = torch.float32, triton: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a torch function run its Numba kernel or, with `triton`, its Triton kernel where one applies.

    Kernels apply only if the first tensor has `dtype` and no gradient is needed. Autocast and TF32 are off
    inside the function, because likelihoods and distances with fewer bits change decisions.
    """

    def decorate(definition: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        module = definition.__module__.rpartition(".")[2]

        @functools.cache
        def kernel(package: str) -> Callable[..., Result]:
            return getattr(importlib.import_module(f"{__name__}.{package}.{module}"), definition.__name__)

        def dispatch(*args: Any, **kwargs: Any) -> Result:
            tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
            package = _kernel_package(definition.__name__, tensors, dtype, triton)
            if package == "cpu":  # Numba heeds none of torch's settings
                return kernel(package)(*args, **kwargs)
            with full_precision(tensors[0].device):
                result = kernel(package)(*args, **kwargs) if package else NotImplemented
                return definition(*args, **kwargs) if result is NotImplemented else result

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
