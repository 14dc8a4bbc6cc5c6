"""Which Triton kernels `spkrec doctor` has found right and faster on a card, kept in the user's cache."""

import functools
import importlib.util
import json
import os
from collections.abc import Iterable
from pathlib import Path

import torch

from spkrec.files import digest, file_digest, write_json


def interpreted() -> bool:
    """Whether Triton's interpreter stands in for a card, so that the kernels run on CPU tensors."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def conditions(device: torch.device) -> dict[str, str | None]:
    """The card, library versions and kernel sources. A verdict holds only while all of them stay the same."""
    sources = sorted(Path(__file__).with_name("cuda").glob("*.py"))
    return {
        "card": torch.cuda.get_device_name(device) if device.type == "cuda" else "Triton's interpreter",
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "triton": importlib.import_module("triton").__version__
        if importlib.util.find_spec("triton")
        else None,
        "kernels": digest([file_digest(source) for source in sources]),
    }


def path(device: torch.device) -> Path:
    from numba.misc.appdirs import user_cache_dir  # Numba is slow to import

    return Path(user_cache_dir("spkrec", appauthor=False), f"kernels-{digest(conditions(device))}.json")


@functools.cache
def approved(device: torch.device) -> frozenset[str]:
    """The names of the kernels that are the default on this card. A missing or damaged file approves none."""
    try:
        return frozenset(json.loads(path(device).read_bytes())["approved"])
    except (OSError, ValueError, KeyError, TypeError):
        return frozenset()


def approve(device: torch.device, names: Iterable[str]) -> None:
    """Store these kernels as the default on this card, in place of any approved before."""
    write_json(path(device), {**conditions(device), "approved": sorted(names)})
    approved.cache_clear()
