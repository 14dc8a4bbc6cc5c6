"""A background that a run is given with `background=`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spkrec.component import build
from spkrec.data.recording import Corpus
from spkrec.errors import refuse_all
from spkrec.recognizer import Background, System, shipped
from spkrec.recognizer.model_files import load_run
from spkrec.training.settings import SHIPPED, Settings, prepare

# A command that sets none of these, and is given a background, means that background's own set-up.
GROUPS = (
    "experiment",
    "features",
    "streams",
    "steps",
    "network",
    "loss",
    "model",
    "normalization",
    "augment",
)
BAND = ("sample_rate", "low_hz", "high_hz")  # the settings of `channel` that every recording passes through
KEYS = ("channel", *(f"channel.{key}" for key in BAND), "decision.speaker_gate", "decision.sync_gate")


class SetUp(NamedTuple):
    config: dict[str, Any]
    settings: Settings
    system: System
    given: Background | None


def set_up(config: dict[str, Any], overrides: Sequence[str] | None, experiment: str | None) -> SetUp:
    """`overrides` are the command line's, or None where the config is not the shipped one."""
    settings, system = prepare(config)
    if settings.background is None:
        return SetUp(config, settings, system, None)
    typed = {override.lstrip("+~").partition("=")[0] for override in overrides or ()}
    bare = overrides is not None and not any(map(_names_set_up, typed))
    kind, _, name = settings.background.partition(":")
    if kind == SHIPPED:
        given = shipped.load(name or ("speaker" if bare else experiment or ""))
    else:
        given = load_run(Path(settings.background).expanduser(), donor=system).as_background()
    if bare:
        config = _with_set_up_of(given.system, config, typed)
        settings, system = prepare(config, build)  # a model file must not choose what is imported
    if "remove_offset" not in typed:
        system.remove_offset = given.system.remove_offset
    return SetUp(config, settings, system, given)


def _names_set_up(key: str) -> bool:
    return key in KEYS or re.split("[.@/]", key)[0] in GROUPS


def _with_set_up_of(system: System, config: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    """The config with the system's set-up. The tests' noise, and decision settings that were typed, stay."""
    spec = system.spec()
    streams = dict(spec["front_ends"])
    decision = {key: value for key, value in config["decision"].items() if f"decision.{key}" in typed}
    band = {key: spec["channel"][key] for key in BAND}
    return config | {
        **{key: spec[key] for key in ("steps", "model", "augment")},
        "features": streams.pop("audio"),
        "streams": streams,
        "channel": config["channel"] | band,
        "decision": spec["decision"] | decision,
    }


def refuse_seen_tests(given: Background, corpus: Corpus) -> None:
    problems = [
        f"the test {row.describe()} trained the given background; remove it, or set data.allow_overlap=true"
        for row, probe in zip(corpus.recordings, corpus.probes, strict=True)
        if row.split == "test" and given.was_trained_on(probe.digest)
    ]
    refuse_all(problems, "tests")
