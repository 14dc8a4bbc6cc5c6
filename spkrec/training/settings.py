"""A job's config, checked and turned into objects before any work starts."""

import difflib
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import polars as pl
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from spkrec.component import Count, Fraction, NonNegative, Positive
from spkrec.errors import InputError
from spkrec.evaluation.results import GATE_PREFIX, evaluate
from spkrec.recognizer import System
from spkrec.setups import system_spec
from spkrec.training.arguments import check_arguments
from spkrec.training.hardware import Hardware

SHIPPED = "shipped"  # as `background`: the experiment's own from the package, or another's as shipped:NAME

Kind = TypeVar("Kind")
Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Data(msgspec.Struct, forbid_unknown_fields=True):
    layout: Literal["any", "librispeech"] = "any"
    path: str | None = None
    trials: str | None = None
    background: str | None = None
    min_background_seconds: NonNegative = 0.0
    columns: str | list[str] | None = None
    test_fraction: Fraction = 0.3
    allow_overlap: bool = False
    cross_chapter: bool = False
    speakers: Count = 20
    background_speakers: Natural = 20
    takes: Annotated[int, msgspec.Meta(ge=2)] = 10
    seconds: Positive = 2.0
    phrases: Natural = 0
    video: bool = False

    def __post_init__(self) -> None:
        if self.trials and self.path is None:
            raise ValueError("data.trials needs data.path")


class Normalization(msgspec.Struct):
    method: Literal["none", "z", "t", "s", "cohort"] | None


Section = dict[str, Any]


class Settings(msgspec.Struct):
    seed: Natural
    remove_offset: bool
    data: Data
    normalization: Normalization
    features: Section
    streams: dict[str, Section]
    steps: dict[str, Section | None]
    model: Section
    network: Section
    loss: Section
    channel: Section
    augment: Section
    decision: Section
    trainer: Section
    logger: dict[str, Section | None]
    callbacks: dict[str, Section | None]
    optimizer: Section
    scheduler: Section
    cache_dir: str
    background: str | None
    metric: str
    p_target: Fraction
    figures: bool

    def __post_init__(self) -> None:
        if self.metric not in _metric_names() and not self.metric.startswith(GATE_PREFIX):
            raise ValueError(f"there is no metric {self.metric!r}; choose from {', '.join(_metric_names())}")

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).expanduser()

    @property
    def hardware(self) -> Hardware:
        return _converted(self.trainer, Hardware, "trainer.")

    def check_machine(self, skip: Sequence[str]) -> None:
        """Refuse what would fail every job here. A fault in a key to `skip` costs only some jobs."""
        paths = {"data.trials": self.data.trials, "data.background": self.data.background}
        paths |= {"background": self.background} if str(self.background).partition(":")[0] != SHIPPED else {}
        paths |= {"data.path": self.data.path} if self.data.layout == "any" and "data" not in skip else {}
        for key, path in paths.items():
            if path and key not in skip and not Path(path).expanduser().exists():
                raise InputError(f"{key}={path}: there is no such file or folder")
        if not any(key.startswith("trainer") for key in skip):
            self.hardware.check()


@functools.cache
def _metric_names() -> list[str]:
    metrics = evaluate(pl.DataFrame({"score": [1.0, 0.0], "target": [True, False]}))
    return [*(name for name in metrics if not name.endswith("_interval")), "model_bytes"]


def _converted(values: dict[str, Any], kind: type[Kind], section: str = "") -> Kind:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).rstrip("`").partition(" - at `$.")
        raise InputError(f"{section}{key}: {cause[0].lower()}{cause[1:]}" if key else str(error)) from error


def instantiated(spec: Section, **more: Any) -> Any:
    """Hydra's `instantiate`, with the cause of a failure in one line."""
    try:
        return instantiate(spec, _convert_="all", **more)
    except InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, InputError):
            raise cause from None
        named = re.search(r"target '(.*?)'", str(error))
        target = named[1] if named else "a _target_"
        action = "imported" if isinstance(cause, ImportError) else "made"
        detail = str(cause.__cause__ if isinstance(cause, ImportError) and cause.__cause__ else cause)
        raise InputError(f"{target} cannot be {action}: {detail.splitlines()[0]}") from error


def _refuse_unused(config: dict[str, Any], settings: Settings) -> None:
    """A setting that nothing reads is a typing mistake, and would let a sweep compare equal jobs."""
    for key in config.keys() - Settings.__struct_fields__:
        close = difflib.get_close_matches(key, Settings.__struct_fields__, 1, cutoff=0.75)
        if close:  # any other is the user's own, such as a note, or a value that others interpolate
            raise InputError(f"there is no setting {key}; did you mean {close[0]}?")
    for key in ("network", "loss"):
        users = [*filter(None, settings.steps.values()), settings.model]
        if config[key] and not any(user.get(key) == config[key] for user in users):
            raise InputError(f"{key} is set, but no step uses it; add steps=network")


def _refuse_unread_gates(settings: Settings, system: System) -> None:
    """`decision.NAME_gate` reaches a model only by interpolation, which a user's own config may lack."""
    gates = {key: rate for key, rate in settings.decision.items() if key.endswith("_gate")}
    for model, (key, rate) in itertools.product(system.model.models(), gates.items()):
        default = getattr(type(model), key, None)  # None for a model without this gate
        left_at_default = default is not None and getattr(model, key) == default
        if left_at_default and rate != default:
            raise InputError(
                f"decision.{key} does not reach the model; add `{key}: ${{decision.{key}}}` to its config"
            )


def prepare(config: dict[str, Any], make: Callable[[Section], Any] = instantiated) -> tuple[Settings, System]:
    """Raises an InputError of one line if the config is impossible."""
    settings = _converted(config, Settings)
    _refuse_unused(config, settings)
    check_arguments(settings.trainer)
    torch.manual_seed(settings.seed)  # for users' own modules
    system = make(system_spec(config))
    _refuse_unread_gates(settings, system)
    return settings, system
