"""The base of front ends and models: modules that can describe and rebuild themselves."""

import dataclasses
import functools
import hashlib
import inspect
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, dataclass_transform

import msgspec
import torch
from torch import Tensor, nn

from spkrec.errors import InputError
from spkrec.files import digest, source_digest
from spkrec.functional.padding import concatenate_padded

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Fraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Component(nn.Module):
    """A module whose annotated class attributes are its keyword settings, checked against their types.

    Subclasses register themselves by name, so a model file can name one without being able to run code.
    A setting may be another component, or a list or mapping of them.
    """

    registry: ClassVar[dict[str, type["Component"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        Component.registry[cls.registered_name()] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        component = super().__new__(cls)
        nn.Module.__init__(component)  # the generated __init__ does not call it
        return component

    def __post_init__(self) -> None:
        for name, kind in _setting_types(type(self)).items():
            value = getattr(self, name)
            if isinstance(value, list) and value and all(isinstance(item, Component) for item in value):
                setattr(self, name, nn.ModuleList(value))
            elif isinstance(value, dict) and all(isinstance(item, Component) for item in value.values()):
                setattr(self, name, nn.ModuleDict(value))
            elif not isinstance(value, nn.Module):
                try:
                    setattr(self, name, msgspec.convert(value, kind))
                except msgspec.ValidationError as error:
                    choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
                    self.refuse(name, f"choose from {', '.join(choices)}" if choices else str(error).lower())
        self.setup()

    def setup(self) -> None:
        """Check settings against each other and create buffers."""

    def refuse(self, setting: str, cause: str) -> typing.NoReturn:
        raise InputError(f"{type(self).__name__} cannot take {setting}={getattr(self, setting)!r}: {cause}")

    @classmethod
    def registered_name(cls) -> str:
        """`spkrec.models.VQ` for spkrec's own classes, whichever file holds them; else the import path."""
        parts = cls.__module__.split(".")
        return ".".join([*(parts[:2] if parts[0] == "spkrec" else parts), cls.__qualname__])

    def spec(self) -> dict[str, Any]:
        """The registered name and settings as plain values, which `build` turns back into a component."""
        settings = {name: _describe(getattr(self, name)) for name in _setting_types(type(self))}
        return {"_target_": self.registered_name(), **settings}

    def fingerprint(self) -> str:
        """A digest of everything that decides the output: settings, tensors and code."""
        content = hashlib.sha256()
        for tensor in self.state_dict().values():
            content.update(tensor.cpu().flatten().view(torch.uint8).numpy())
        classes = {base for module in self.modules() for base in type(module).__mro__}
        return digest(self.spec(), content.hexdigest(), source_digest(), sorted(map(_outside_code, classes)))

    def extra_repr(self) -> str:
        names = [name for name in _setting_types(type(self)) if name not in self._modules]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _read_setting_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


_setting_types: Callable[[type], dict[str, Any]] = functools.cache(_read_setting_types)


@functools.cache
def _outside_code(cls: type) -> str:
    """The source file of a user's class. One typed at a prompt has none, and is never taken for another."""
    if cls.__module__.partition(".")[0] in ("spkrec", "torch", "builtins", "abc"):
        return ""
    try:
        return Path(inspect.getfile(cls)).read_text(encoding="utf-8")
    except (OSError, TypeError):
        return repr(torch.Generator().seed())


def _describe(value: Any) -> Any:
    if isinstance(value, Component):
        return value.spec()
    if isinstance(value, dict | nn.ModuleDict):
        return {name: _describe(item) for name, item in value.items()}
    if isinstance(value, list | tuple | nn.ModuleList):
        return [_describe(item) for item in value]
    if isinstance(value, nn.Module):  # it can be saved and told from others, but not rebuilt
        return {"_target_": f"{type(value).__module__}.{type(value).__qualname__}", "layout": repr(value)}
    return value


def registered(name: str) -> Callable[..., Any]:
    if name not in Component.registry:
        raise InputError(f"{name} is not a known component; import the module that defines it (--plugin)")
    return Component.registry[name]


def build(spec: Any, find: Callable[[str], Callable[..., Any]] = registered) -> Any:
    """Turn every mapping with a `_target_` in `spec` into that component. By default nothing is imported."""
    if isinstance(spec, list):
        return [build(item, find) for item in spec]
    if not isinstance(spec, Mapping):
        return spec
    make = find(spec["_target_"]) if "_target_" in spec else dict
    settings = {key: build(value, find) for key, value in spec.items() if key != "_target_"}
    if isinstance(make, type) and issubclass(make, Component):
        known = _setting_types(make)
        if unknown := settings.keys() - known.keys():
            raise InputError(f"{make.__name__} has no setting {min(unknown)!r}; it has {', '.join(known)}")
    return make(**settings)


class Buffers(nn.Module):
    """Named tensors that training creates and enrolment resizes. They take any names and shapes on load."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_like", torch.empty(0), persistent=False)  # follows .to(), even while empty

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
        """Add rows, zero-padding the other axes where they differ."""
        old = {name: rows for name, rows in self.tensors().items() if len(rows)}  # empty ones set no shape
        self.set(**{k: concatenate_padded([old[k], v]) if k in old else v for k, v in tensors.items()})

    def keep(self, rows: Tensor) -> None:
        self.set(**{name: tensor[rows] for name, tensor in self.tensors().items()})

    def clear(self) -> None:
        for name in self.tensors():
            delattr(self, name)

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *args: Any) -> None:  # type: ignore[override]
        self.clear()
        like = self.get_buffer("_like")
        for key, tensor in state_dict.items():
            if key.startswith(prefix):
                dtype = like.dtype if tensor.dtype == torch.float32 else tensor.dtype
                self.set(**{key.removeprefix(prefix): tensor.to(like.device, dtype, copy=True)})
