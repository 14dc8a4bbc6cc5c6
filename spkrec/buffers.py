"""The tensors that training makes."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from spkrec.errors import InputError
from spkrec.functional.padding import concatenate_padded

Module = TypeVar("Module", bound=nn.Module)


class Buffers(nn.Module):
    """Named tensors that training creates and enrolment resizes. They take any names and shapes on load."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_like", torch.empty(0), persistent=False)  # follows .to(), even while empty

    @property
    def like(self) -> Tensor:
        """An empty tensor on the device, and of the floating type, that the module was moved to."""
        return self.get_buffer("_like")

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise InputError(f"the model has no {name!r} yet: fit its background and enrol first")
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in self._buffers

    def tensors(self) -> dict[str, Tensor]:
        return {name: self[name] for name in self._buffers if name != "_like"}

    def set(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.detach().contiguous())

    def append(self, **tensors: Tensor) -> None:
        """Add rows to each named tensor, zero-padding the other axes where they differ."""
        old = {name: rows for name, rows in self.tensors().items() if len(rows)}  # empty ones set no shape
        self.set(**{k: concatenate_padded([old[k], v]) if k in old else v for k, v in tensors.items()})

    def keep(self, rows: Tensor) -> None:
        """Keep only these rows of every tensor, in the order given."""
        self.set(**{name: tensor[rows] for name, tensor in self.tensors().items()})

    def clear(self) -> None:
        for name in self.tensors():
            delattr(self, name)

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *args: Any) -> None:  # type: ignore[override]
        self.clear()
        for name, tensor in under(prefix, state_dict).items():
            dtype = self.like.dtype if tensor.dtype == torch.float32 else tensor.dtype
            self.set(**{name: tensor.to(self.like.device, dtype, copy=True)})


def view(module: Module, *kinds: type) -> Module:
    """A copy that shares every tensor, but whose buffers and attributes can be replaced freely.

    Submodules are copied in the same way if they are containers, Buffers or of one of `kinds`. Other
    submodules are shared with the original.
    """
    copied = copy.copy(module)
    copied._buffers, copied._parameters = dict(module._buffers), dict(module._parameters)
    inner = (Buffers, nn.ModuleDict, nn.ModuleList, *kinds)
    copied._modules = {
        name: view(child, *kinds) if isinstance(child, inner) else child  # type: ignore[type-var]
        for name, child in module._modules.items()
    }
    return copied


def tensor_digest(tensors: Mapping[str, Tensor], preface: str = "") -> str:
    """The SHA-256 of a text and of the tensors' names, types, shapes and values. Model files store it."""
    content = hashlib.sha256(preface.encode())
    for name, tensor in sorted(tensors.items()):
        if is_lazy(tensor):  # it has no shape until it has seen data
            continue
        content.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        if tensor.numel():
            content.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
