"""A set-up, the background that it learns, and the gallery of those who enrol on it."""

from spkrec.recognizer.api import Recognizer
from spkrec.recognizer.background import Background
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.matching import Match
from spkrec.recognizer.system import System

__all__ = ["Background", "Gallery", "Match", "Recognizer", "System"]
