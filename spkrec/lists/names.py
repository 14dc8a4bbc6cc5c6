"""The one rule by which a name in a trial list or key finds a recording, in `run` and in `evaluate`."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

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
    """The form in which names are compared: cleaned, with forward slashes and no `./`."""
    return posixpath.normpath(clean_name(name).replace("\\", "/"))


class KeyParts(NamedTuple):
    path: str
    span: str | None
    side: str | None


class Names:
    """An index of recordings' names, in which to look up the names that a list uses.

    An exact match wins. Otherwise the last parts of a path are enough, with any suffix of audio or none.
    A span or side in the name that is looked up must agree, but a recording with no side matches any side.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.exact: dict[str, list[int]] = defaultdict(list)  # a name -> its places in `names`
        self.whole: dict[str, list[int]] = defaultdict(list)  # the same by path, without span and side
        self.ends: dict[str, list[int]] = defaultdict(list)  # a/b/c.wav is under a/b/c, b/c and c
        self.parts: list[KeyParts] = []
        for place, name in enumerate(map(canonical, names)):
            parts = split_key(name)
            self.parts.append(parts)
            self.exact[name].append(place)
            self.whole[parts.path].append(place)
            folders = posixpath.splitext(parts.path)[0].split("/")
            for first in range(len(folders)):
                self.ends["/".join(folders[first:])].append(place)

    def has(self, name: str) -> bool:
        return canonical(name) in self.exact

    def find(self, name: str) -> int | None:
        """The place of the recording that `name` means, or None. A name that fits several is refused."""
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
            if span in (None, self.parts[place].span) and (not side or self.parts[place].side in (None, side))
        ]


def split_key(key: str) -> KeyParts:
    """Split a `Recording.key`: `call.sph@1.5-4:B` gives `call.sph`, `@1.5-4` and `B`."""
    match = KEY.fullmatch(key)
    assert match  # every part of the pattern may be empty
    return KeyParts(*match.groups())
