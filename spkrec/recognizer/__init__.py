"""Front ends, a model, names and a decision, put together."""

from spkrec.recognizer.api import Match, Recognizer
from spkrec.recognizer.system import System

__all__ = ["Match", "Recognizer", "System"]
