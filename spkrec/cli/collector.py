"""Keeps Python's garbage collector from scanning the million objects that torch's import makes."""

import atexit
import gc
import importlib
import sys
import sysconfig
from pathlib import Path
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Import with the collector off, and then hide all existing objects from it. Imports make no garbage."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


@atexit.register
def _collect_users_objects() -> None:
    """A file that a user's module never closed is flushed only if the last collection can see it.

    That collection then takes up to a second, so it is spared if only installed code has run.
    """
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")]
    folders = (*installed, str(Path(__file__).parents[1]))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    # Some of torch's modules give a bare name as their file.
    if any(file and not file.startswith(folders) and Path(file).is_absolute() for file in files):
        gc.unfreeze()
