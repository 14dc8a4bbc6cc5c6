"""Speaker recognition in PyTorch."""

from typing import TYPE_CHECKING, Any

from spkrec.errors import InputError

if TYPE_CHECKING:
    from spkrec.recognizer import Recognizer

__all__ = ["InputError", "Recognizer"]


def __getattr__(name: str) -> Any:
    if name == "Recognizer":  # imported on first use, so that `spkrec --help` needs no torch
        from spkrec.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module 'spkrec' has no attribute {name!r}")
