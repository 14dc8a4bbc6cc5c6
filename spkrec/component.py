"""The base of front ends, steps and models: modules that can describe and rebuild themselves."""

import copy
import dataclasses
import functools
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import msgspec
from torch import nn

from spkrec.buffers import Buffers, tensor_digest
from spkrec.errors import InputError
from spkrec.files import digest
from spkrec.provenance import code_digest

__all__ = ["AfterTraining", "Buffers", "Component", "Count", "Fraction", "NonNegative", "Positive", "build"]

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Fraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]

Kind = TypeVar("Kind")
_AFTER_TRAINING = "after training"
# Marks a setting that does not affect what is learnt from the background, so a sweep over it trains once.
AfterTraining = Annotated[Kind, _AFTER_TRAINING]

trusted_packages = {"spkrec"}  # installed packages whose plain nn.Modules a model file may name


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
        if unknown := kwargs.keys() - _setting_types(cls).keys():
            known = ", ".join(_setting_types(cls))
            raise InputError(f"{cls.__name__} has no setting {min(unknown)!r}; it has {known}")
        component = super().__new__(cls)
        nn.Module.__init__(component)  # the generated __init__ does not call it
        return component

    def __post_init__(self) -> None:
        for name, kind in _setting_types(type(self)).items():
            value = getattr(self, name)
            if isinstance(value, list) and value and all(isinstance(item, Component) for item in value):
                setattr(self, name, nn.ModuleList(value))
            elif isinstance(value, dict) and all(isinstance(item, nn.Module) for item in value.values()):
                setattr(self, name, nn.ModuleDict(value))
            elif not isinstance(value, nn.Module | functools.partial | type):
                try:
                    setattr(self, name, msgspec.convert(value, kind))
                except msgspec.ValidationError as error:
                    choices = _choices(kind)
                    self.refuse(name, f"choose from {', '.join(choices)}" if choices else str(error).lower())
        self.setup()

    def setup(self) -> None:
        """Check settings against each other and create buffers."""

    def refuse(self, setting: str, cause: str) -> typing.NoReturn:
        raise InputError(f"{type(self).__name__} cannot take {setting}={getattr(self, setting)!r}: {cause}")

    @classmethod
    def registered_name(cls) -> str:
        """`spkrec.models.VQ` for spkrec's own classes, whichever file holds them; else the import path."""
        return _class_name(cls)

    def spec(self) -> dict[str, Any]:
        """The registered name and settings as plain values, which `build` turns back into a component."""
        settings = {name: _describe(getattr(self, name)) for name in _setting_types(type(self))}
        return {"_target_": self.registered_name(), **settings}

    def training_spec(self) -> dict[str, Any]:
        """The part of the spec that decides what is learnt from the background."""
        kinds = _setting_types(type(self))
        left_out = {name for name in kinds if _AFTER_TRAINING in getattr(kinds[name], "__metadata__", ())}
        return {name: value for name, value in self.spec().items() if name not in left_out}

    def overrides(self, method: Callable[..., Any]) -> bool:
        """Whether this component's class overrides `method`, which is given as in `Model.fit_background`."""
        return getattr(type(self), method.__name__) is not method

    def code(self) -> str:
        """A digest of this component's code, and of that of the modules that it holds or will make."""
        held = [value for module in self.modules() for value in (type(module), *vars(module).values())]
        classes = (value.func if isinstance(value, functools.partial) else value for value in held)
        return code_digest(*dict.fromkeys(value for value in classes if isinstance(value, type)))

    def fingerprint(self) -> str:
        """A digest of everything that decides the output: settings, tensors and code."""
        return digest(self.spec(), tensor_digest(self.state_dict()), self.code())

    def extra_repr(self) -> str:
        names = [name for name in _setting_types(type(self)) if name not in self._modules]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _read_setting_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


_setting_types: Callable[[type], dict[str, Any]] = functools.cache(_read_setting_types)


def _choices(kind: Any) -> tuple[Any, ...]:
    """The values that a `Literal` type allows. Empty for any other type."""
    bare = kind.__origin__ if typing.get_origin(kind) is Annotated else kind
    return typing.get_args(bare) if typing.get_origin(bare) is typing.Literal else ()


def _class_name(cls: Any) -> str:
    parts = cls.__module__.split(".")
    return ".".join([*(parts[:2] if parts[0] == "spkrec" else parts), cls.__qualname__])


def _describe(value: Any) -> Any:
    """A setting's value as plain data, for a spec."""
    if isinstance(value, Component):
        return value.spec()
    if isinstance(value, dict | nn.ModuleDict):
        return {name: _describe(item) for name, item in value.items()}
    if isinstance(value, list | tuple | nn.ModuleList):
        return [_describe(item) for item in value]
    if isinstance(value, type | functools.partial):  # a class to make later, as Hydra's `_partial_` gives it
        make, settings = (value, {}) if isinstance(value, type) else (value.func, value.keywords)
        return {"_target_": _class_name(make), "_partial_": True, **_describe(settings)}
    if isinstance(value, nn.Module):  # a plain module: its repr identifies it, but cannot rebuild it
        return {"_target_": _class_name(type(value)), "layout": repr(value)}
    return value


def _known_class(name: str, allow_plain_module: bool) -> type:
    """The class that a spec names. Nothing is imported here, so that a spec cannot run code.

    It is a registered component or, if allowed, a torch module that has been imported already, from the
    user's own files or from one of `trusted_packages`.
    """
    if name in Component.registry:
        return Component.registry[name]
    module_name, _, class_name = name.rpartition(".")
    names = vars(sys.modules[module_name]) if module_name in sys.modules else {}
    found = names.get(class_name)
    installed = "-packages" in (names.get("__file__") or "")  # site-packages or dist-packages
    trusted = not installed or name.partition(".")[0] in trusted_packages
    if allow_plain_module and trusted and isinstance(found, type) and issubclass(found, nn.Module):
        return found
    raise InputError(
        f"{name} is not a known component; import the module that defines it, "
        "with --plugin or, in a run, by naming it in the set-up"
    )


def build(spec: Any, donor: nn.Module | None = None) -> Any:
    """Turn every mapping with a `_target_` in `spec` into that component. This is safe on an untrusted spec.

    A plain torch module cannot be rebuilt from its description; it is taken from `donor`, if that holds it.
    """
    if isinstance(spec, list):
        return [build(item, donor) for item in spec]
    if not isinstance(spec, Mapping):
        return spec
    if "layout" in spec and donor is not None:
        for module in donor.modules():
            if _class_name(type(module)) == spec.get("_target_") and _describe(module) == spec:
                return copy.deepcopy(module)
    settings = {key: build(value, donor) for key, value in spec.items() if not key.startswith("_")}
    if "_target_" not in spec:
        return settings
    is_partial = bool(spec.get("_partial_"))
    make = _known_class(spec["_target_"], allow_plain_module=is_partial)
    return functools.partial(make, **settings) if is_partial else make(**settings)
