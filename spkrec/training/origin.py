"""Where a job came from: its command, code and machine, and the config that runs it again."""

import copy
import functools
import json
import platform
import re
import shlex
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import torch
from hydra.core.hydra_config import HydraConfig

import spkrec
from spkrec.files import atomic
from spkrec.provenance import LIBRARIES
from spkrec.training.settings import SHIPPED

CONFIG_FILE = "experiment/job.yaml"
PACKAGES = ("spkrec", *LIBRARIES, "hydra-core", "polars", "tensorboard")
PATHS = {
    "": ("cache_dir", "background"),
    "data": ("path", "trials", "background"),
    "channel": ("noise", "rooms"),
    "augment": ("noise", "rooms"),
}
# Their default options would leave settings of their own in the job's config.
GROUPS = ("data", "channel", "augment", "features", "model", "trainer", "logger")


def origin(folder: Path, device: torch.device) -> dict[str, Any]:
    """For job.json. `command` is this job's own, even in a sweep, and `rerun` needs only its folder."""
    context, here = HydraConfig.get(), Path.cwd()
    words = [word for word in context.overrides.task if not word.lstrip("+").startswith("hydra")]
    words = [re.sub(r"='([\w.-]*/[\w./-]*)'$", r"=\1", word) for word in words]  # such a path needs no quotes
    for source in context.runtime.config_sources:
        if source.provider == "command-line":
            words = ["--config-dir", source.path, *words]
    if context.job.config_name != "config":
        words = ["--config-name", str(context.job.config_name), *words]
    again = ["--config-dir", str(folder.absolute()), "experiment=job"]
    return {
        "command": shlex.join(["spkrec", "run", *words]),
        "rerun": shlex.join(["spkrec", "run", *again]),
        "directory": str(here),
        "commit": _spkrec_commit(),
        "directory_commit": _commit(here),
        "versions": _versions(),
        "platform": f"{platform.system()} {platform.release()}",
        "device": str(device),
        "device_name": _device_name(device),
    }


def write_config(folder: Path, config: dict[str, Any], experiment: str | None) -> None:
    """The resolved config as an experiment, with paths that hold from any folder."""
    config = copy.deepcopy(config)
    if config["background"] == SHIPPED:
        config["background"] = f"{SHIPPED}:{experiment or 'speaker'}"
    for section, keys in PATHS.items():
        values = config[section] if section else config
        for key in keys:
            if isinstance(values.get(key), str) and not values[key].startswith(f"{SHIPPED}:"):
                values[key] = str(Path(values[key]).expanduser().absolute())
    defaults = {"defaults": [{f"override /{group}": None} for group in GROUPS]}
    with atomic(folder / CONFIG_FILE) as temporary:
        temporary.write_bytes(
            b"# @package _global_\n" + msgspec.yaml.encode(defaults | _uninterpolated(config))
        )


def _uninterpolated(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _uninterpolated(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_uninterpolated, value))
    return value.replace("${", r"\${") if isinstance(value, str) else value


@functools.cache
def _versions() -> dict[str, str]:
    found = {name: one.version for name in PACKAGES for one in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}


@functools.cache
def _spkrec_commit() -> str | None:
    """Of its checkout, or of the repository that pip installed it from."""
    root = Path(spkrec.__file__).parents[1]
    if (root / ".git").exists():
        return _commit(root)
    sources = [
        json.loads(one.read_text("direct_url.json") or "{}") for one in metadata.distributions(name="spkrec")
    ]
    return next((source["vcs_info"]["commit_id"] for source in sources if "vcs_info" in source), None)


@functools.cache
def _commit(folder: Path) -> str | None:
    """With `-dirty` if tracked files were edited. None outside a repository, or without git."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return (
            subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10).stdout.strip()
            or None
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
