"""A job's config, checked and turned into objects before any work starts."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from hydra.utils import get_object

from spkrec.component import Count, Fraction, Positive, build
from spkrec.data.corpus import load_corpus
from spkrec.data.librispeech import load_librispeech
from spkrec.data.recording import Corpus
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError
from spkrec.recognizer import System
from spkrec.setups import system_spec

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
    takes: Count = 10
    seconds: Positive = 2.0
    phrases: Natural = 0
    video: bool = False

    def load(self, seed: int, cache_dir: Path) -> Corpus:
        if self.layout == "librispeech":
            return load_librispeech(Path(self.path or "."), seed=seed, cross_chapter=self.cross_chapter)
        if self.path is not None:
            trials = Path(self.trials) if self.trials else None
            options: dict[str, Any] = {
                "test_fraction": self.test_fraction,
                "allow_overlap": self.allow_overlap,
            }
            return load_corpus(Path(self.path), seed=seed, trials=trials, **options)
        if self.trials:
            raise InputError("data.trials needs data.path")
        names = "speakers", "background_speakers", "takes", "seconds", "phrases", "video"
        return load_synthetic(
            cache_dir / "synthetic", seed=seed, **{name: getattr(self, name) for name in names}
        )


class Hardware(msgspec.Struct, forbid_unknown_fields=True):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    threads: Count | None
    devices: Count = 1
    num_nodes: Count = 1

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes


class Settings(msgspec.Struct):
    seed: Natural
    data: Data
    trainer: Hardware
    cache_dir: str
    background: str | None
    metric: str
    p_target: Fraction
    figures: bool


def _find(name: str) -> Any:
    try:
        return get_object(name)
    except ImportError as error:
        raise InputError(f"_target_ {name} cannot be imported: {error.__cause__ or error}") from error


def prepare(config: dict[str, Any]) -> tuple[Settings, System]:
    """Raises an InputError of one line if the config is impossible."""
    try:
        settings = msgspec.convert(config, Settings)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from error
    return settings, build(system_spec(config), _find)
