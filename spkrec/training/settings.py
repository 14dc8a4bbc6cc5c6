"""A job's config, checked and turned into objects before any work starts."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import polars as pl
import torch
from hydra.utils import get_object

from spkrec.component import Count, Fraction, Positive, build
from spkrec.errors import InputError
from spkrec.evaluation.results import GATE_PREFIX, evaluate
from spkrec.recognizer import System
from spkrec.setups import system_spec
from spkrec.training.ranks import launched_ranks, launcher

Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Data(msgspec.Struct, forbid_unknown_fields=True):
    layout: Literal["any", "librispeech"] = "any"
    path: str | None = None
    trials: str | None = None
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


class Hardware(msgspec.Struct, forbid_unknown_fields=True):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    threads: Count | None
    devices: Count = 1
    num_nodes: Count = 1

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes

    @property
    def launched(self) -> bool:
        """Whether the ranks are running already. If not, they are spawned for each stage that they share."""
        return self.ranks > 1 and launcher() is not None

    def alone(self) -> "Hardware":
        return Hardware(self.accelerator, self.threads)

    def device(self) -> torch.device:
        """Where to compute, once it is sure that this machine can give what is asked for."""
        cards = torch.cuda.device_count() if self.accelerator != "cpu" and torch.cuda.is_available() else 0
        if self.accelerator in ("cuda", "gpu") and not cards:
            raise InputError(f"trainer.accelerator={self.accelerator}, but torch sees no GPU")
        if 0 < cards < self.devices:
            raise InputError(
                f"trainer.devices={self.devices}, but torch sees {cards} GPU; see trainer.accelerator"
            )
        if (self.launched or self.num_nodes > 1) and launched_ranks() != self.ranks:
            raise InputError(
                f"trainer.devices × trainer.num_nodes is {self.ranks}, so torchrun or srun must start "
                f"{self.ranks} processes, not {launched_ranks()}"
            )
        return torch.device("cuda" if cards else "cpu")


class Augment(msgspec.Struct, forbid_unknown_fields=True):
    snr_db: list[float]
    telephone: bool


class Normalization(msgspec.Struct):
    method: Literal["none", "z", "t", "s", "cohort"] | None


class Settings(msgspec.Struct):
    seed: Natural
    data: Data
    trainer: Hardware
    augment: Augment
    normalization: Normalization
    features: dict[str, Any]
    model: dict[str, Any]
    channel: dict[str, Any]
    streams: dict[str, dict[str, Any]]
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

    def check_machine(self, skip: Sequence[str]) -> None:
        """Refuse what would fail every job here. A fault in a key to `skip` costs only some jobs."""
        paths = {"data.trials": self.data.trials, "background": self.background}
        paths |= {"data.path": self.data.path} if self.data.layout == "any" and "data" not in skip else {}
        for key, path in paths.items():
            if path and key not in skip and not Path(path).expanduser().exists():
                raise InputError(f"{key}={path}: there is no such file or folder")
        if not any(key.startswith("trainer") for key in skip):
            self.trainer.device()


@functools.cache
def _metric_names() -> list[str]:
    metrics = evaluate(pl.DataFrame({"score": [1.0, 0.0], "target": [True, False]}))
    return [*(name for name in metrics if not name.endswith("_interval")), "model_bytes"]


def _find(name: str) -> Any:
    try:
        return get_object(name)
    except (ImportError, ValueError) as error:
        raise InputError(f"_target_ {name} cannot be imported: {error.__cause__ or error}") from error


def prepare(config: dict[str, Any]) -> tuple[Settings, System]:
    """Raises an InputError of one line if the config is impossible."""
    try:
        settings = msgspec.convert(config, Settings)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).rstrip("`").partition(" - at `$.")
        raise InputError(f"{key}: {cause[0].lower()}{cause[1:]}" if key else str(error)) from error
    torch.manual_seed(settings.seed)  # for users' own modules
    return settings, build(system_spec(config), _find)
