"""The config's optimiser and scheduler."""

import inspect
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

from spkrec.training.settings import Section, instantiated

# Makes an optimiser from parameters, or a scheduler from an optimiser. None leaves a stage its own.
Maker = Callable[..., Any] | None


def maker(spec: Section) -> Maker:
    return instantiated(spec, _partial_=True) if spec else None


def scheduled(make: Callable[..., Any], optimizer: Optimizer, epochs: int) -> Any:
    """A scheduler that advances once an epoch. One that must know their number is told it."""
    unset = [name for name, p in inspect.signature(make).parameters.items() if p.default in (p.empty, None)]
    return make(optimizer, **{name: epochs for name in ("T_max", "total_steps") if name in unset})
