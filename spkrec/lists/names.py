"""The one rule by which a name in a trial list or key finds a recording, in `run` and in `evaluate`."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from spkrec.errors import InputError

AUDIO = (
    "3ga aac ac3 aif aifc aiff amr au caf flac m4a m4b mka mp2 mp3 nist oga ogg opus rf64 shn snd sph w64 "
    "wav wave wma wv"
)
VIDEO = "3gp avi flv m4v mkv mov mp4 mpeg mpg mts ogv webm wmv"
SUFFIXES = frozenset(f".{suffix}" for suffix in f"{AUDIO} {VIDEO}".split())
KEY = re.compile(r"(?P<path>.*?)(?P<span>@[\d.]+-[\d.]*)?(?::(?P<side>[AB]|\d\d?))?", re.S)  # Recording.key


def clean_name(text: str) -> str:
    """One spelling for names that look the same: macOS decomposes the accents that keyboards compose."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


def canonical(name: str) -> str:
    return posixpath.normpath(clean_name(name).replace("\\", "/"))


class Names:
    """Finds a name as it is spelt or else by an end of its path, with any suffix of audio or none.

    A span or side that is asked for must agree, except that a name with no side stands for all of them.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.exact: dict[str, list[int]] = defaultdict(list)
        self.whole: dict[str, list[int]] = defaultdict(list)  # without span and side
        self.ends: dict[str, list[int]] = defaultdict(list)
        self.parts = []
        for place, name in enumerate(map(canonical, names)):
            path, span, side = split_key(name)
            self.parts.append((span, side))
            self.exact[name].append(place)
            self.whole[path].append(place)
            folders = posixpath.splitext(path)[0].split("/")
            for first in range(len(folders)):
                self.ends["/".join(folders[first:])].append(place)

    def has(self, name: str) -> bool:
        return canonical(name) in self.exact

    def find(self, name: str) -> int | None:
        """The place of the one name that is meant, if there is any."""
        key = canonical(name)
        places = self.exact.get(key) or self._similar(*split_key(key))
        if len(places) > 1:
            raise InputError(f"{name} could be any of {len(places)} recordings")
        return places[0] if places else None

    def _similar(self, path: str, span: str | None, side: str | None) -> list[int]:
        stem, suffix = posixpath.splitext(path)
        places = self.whole.get(path) or self.ends.get(path)
        if not places and suffix.lower() in SUFFIXES:
            places = self.ends.get(stem)
        return [
            place
            for place in places or ()
            if span in (None, self.parts[place][0]) and (not side or self.parts[place][1] in (None, side))
        ]


def split_key(key: str) -> tuple[str, str | None, str | None]:
    """The path, span and side."""
    match = KEY.fullmatch(key)
    assert match  # every part of the pattern may be empty
    return match["path"], match["span"], match["side"]
