"""Front ends, a model, names and a decision, put together."""

from spkrec.recognizer.api import Recognizer
from spkrec.recognizer.matching import Match
from spkrec.recognizer.system import System

__all__ = ["Match", "Recognizer", "System"]
