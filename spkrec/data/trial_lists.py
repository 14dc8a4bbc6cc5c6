"""Trial lists in VoxCeleb's form, `1 enrolment test`, and in Kaldi's, `enrolment test target`."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spkrec.data.lists import read_lines
from spkrec.data.recording import Entry, Recording, Trial, clean_name
from spkrec.errors import InputError, refuse_all

KALDI_LABELS = {"target": True, "nontarget": False}
VOXCELEB_LABELS = {"1": True, "0": False}
FIELD = re.compile(r'"([^"]*)"|(\S+)')


def apply_trials(recordings: Sequence[Recording], path: Path) -> tuple[list[Recording], list[Trial]]:
    """The recordings that a trial list needs, each with a split, and its trials.

    A recording on the enrolment side becomes an entry named after it, with the speaker kept in `person`.
    A speaker on that side is enrolled from their `enroll` rows or, with no splits, from all that are no test.
    """
    names = _Names(recordings)
    tests: dict[int, int] = {}  # row -> index in the test split
    enrolled: dict[int, Recording] = {}
    claimed: dict[Entry, str] = {}  # speakers' entries -> the first line that claims them
    trials, problems = [], []
    for number, line in read_lines(path):
        try:
            left, right, target = _parse(line)
            test = names.row(right)
            if speaker := names.speaker(left):
                entry = speaker, recordings[test].phrase
                claimed.setdefault(entry, f"{path.name} line {number}")
            else:
                row = names.row(left)
                if row not in enrolled:
                    source = recordings[row]
                    name = clean_name(source.name)
                    enrolled[row] = replace(source, speaker=name, person=source.speaker, split="enroll")
                entry = enrolled[row].entry
            trials.append((entry, tests.setdefault(test, len(tests)), target))
        except InputError as error:
            problems.append(f"{path.name} line {number}: {error}")
    takes = [
        replace(recording, split="enroll")
        for row, recording in enumerate(recordings)
        if recording.entry in claimed
        and (recording.split or ("test" if row in tests else "enroll")) == "enroll"
    ]
    for speaker, phrase in claimed.keys() - {take.entry for take in takes}:
        what = f"{speaker} saying {phrase!r}" if phrase else speaker
        problems.append(f"{claimed[speaker, phrase]}: no recording is left to enrol {what}")
    refuse_all(problems, "trials")
    if not trials:
        raise InputError(f"{path}: it lists no trials")
    tried = [*takes, *enrolled.values(), *(replace(recordings[row], split="test") for row in tests)]
    return _training_rows(recordings, {recording.identity for recording in tried}) + tried, trials


def _training_rows(recordings: Sequence[Recording], tried: set[str]) -> list[Recording]:
    """Background and dev rows as given. With no split, the speakers in no trial are the background."""
    return [
        replace(recording, split=recording.split or "background")
        for recording in recordings
        if recording.split in ("background", "dev") or not (recording.split or recording.speaker in tried)
    ]


def _parse(line: str) -> tuple[str, str, bool]:
    fields = [quoted or bare for quoted, bare in FIELD.findall(line)] if '"' in line else line.split()
    if len(fields) != 3:
        fields = [field.strip() for field in line.split("\t")]
    if len(fields) == 3:
        if fields[2].lower() in KALDI_LABELS:
            return fields[0], fields[1], KALDI_LABELS[fields[2].lower()]
        if fields[0] in VOXCELEB_LABELS:
            return fields[1], fields[2], VOXCELEB_LABELS[fields[0]]
    raise InputError(
        f"expected `1|0 enrolment test` or `enrolment test target|nontarget`, got {line[:80]!r}; "
        "put quotes around a name with spaces"
    )


@functools.lru_cache(maxsize=1 << 18)  # lists repeat each name many times
def _canonical(name: str) -> str:
    return posixpath.normpath(clean_name(name).replace("\\", "/"))


class _Names:
    """Finds speakers by name, and recordings by name or by its end, with or without the suffix."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.speakers = {_canonical(recording.speaker): recording.speaker for recording in recordings}
        self.exact, self.short = defaultdict(list), defaultdict(list)
        for row, recording in enumerate(recordings):
            name = _canonical(recording.name)
            self.exact[name].append(row)
            parts = posixpath.splitext(name)[0].split("/")
            for first in range(len(parts)):
                self.short["/".join(parts[first:])].append(row)

    def speaker(self, name: str) -> str | None:
        name = _canonical(name)
        return None if name in self.exact else self.speakers.get(name)

    def row(self, name: str) -> int:
        key = _canonical(name)
        rows = self.exact.get(key) or self.short.get(key) or self.short.get(posixpath.splitext(key)[0])
        if not rows:
            raise InputError(f"{name} is not in the corpus")
        if len(rows) > 1:
            raise InputError(f"{name} could be any of {len(rows)} recordings")
        return rows[0]
