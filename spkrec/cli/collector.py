"""Keeps Python's garbage collector from scanning the million objects that torch's import makes."""

import atexit
import gc
import importlib
import os
import sys
from types import ModuleType

LIBRARY_FOLDERS = (sys.prefix, sys.base_prefix, os.path.dirname(os.path.dirname(__file__)))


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
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    if any(file and os.path.isabs(file) and not file.startswith(LIBRARY_FOLDERS) for file in files):
        gc.unfreeze()
