"""Trial lists, and the enrolments and tests that they ask of a corpus."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spkrec.data.recording import Entry, Recording, Trial, clean_name
from spkrec.errors import InputError, refuse_all
from spkrec.lists.columns import TRIALS
from spkrec.lists.layouts import Layout, find_layout
from spkrec.lists.names import Names, canonical, split_key
from spkrec.lists.rows import Row, read_rows
from spkrec.lists.text import check_size
from spkrec.lists.values import parse_side, side_name


def apply_trials(recordings: Sequence[Recording], path: Path) -> tuple[list[Recording], list[Trial]]:
    """The recordings that a trial list needs, each with a split, and its trials.

    A recording on the enrolment side becomes an entry named after it, with the speaker kept in `person`.
    A speaker on that side is enrolled from their `enroll` rows or, with no splits, from their untested rows.
    """
    check_size(path)
    layout, finder = find_layout(path, TRIALS), _Finder(recordings)
    tests: dict[int, int] = {}  # row -> index in the test split
    enrolled: dict[int, Recording] = {}  # row -> that recording as an entry of its own
    claimed: dict[Entry, str] = {}  # speakers' entries -> the first line that claims them
    trials, problems = [], []
    for line in read_rows(layout):
        try:
            left, right, target = _parse(line, layout)
            test = finder.row(right)
            if speaker := finder.speaker(left):
                entry = speaker, finder.rows[test].phrase
                claimed.setdefault(entry, f"{path.name} line {line.number}")
            else:
                row = finder.row(left)
                if row not in enrolled:
                    source = finder.rows[row]
                    name = clean_name(source.key)
                    enrolled[row] = replace(source, speaker=name, person=source.speaker, split="enroll")
                entry = enrolled[row].entry
            trials.append((entry, tests.setdefault(test, len(tests)), target))
        except InputError as error:
            problems.append(f"{path.name} line {line.number}: {error}")
    tested = {finder.origins.get(row, row) for row in tests}
    takes = [
        replace(recording, split="enroll")
        for row, recording in enumerate(recordings)
        if recording.entry in claimed
        and (recording.split == "enroll" or (not recording.split and row not in tested))
    ]
    for speaker, phrase in claimed.keys() - {take.entry for take in takes}:
        what = f"{speaker} saying {phrase!r}" if phrase else speaker
        problems.append(f"{claimed[speaker, phrase]}: no recording is left to enrol {what}")
    refuse_all(problems, "trials")
    if not trials:
        raise InputError(f"{path}: it lists no trials")
    tried = [*takes, *enrolled.values(), *(replace(finder.rows[row], split="test") for row in tests)]
    return _training_rows(recordings, {recording.identity for recording in tried}) + tried, trials


def _training_rows(recordings: Sequence[Recording], tried: set[str]) -> list[Recording]:
    """Background and dev rows as given. With no split, the speakers in no trial are the background."""
    return [
        replace(recording, split=recording.split or "background")
        for recording in recordings
        if recording.split in ("background", "dev")
        or (not recording.split and recording.speaker not in tried)
    ]


def _parse(row: Row, layout: Layout) -> tuple[str, str, bool]:
    """The enrolment, the test with its side, and whether they are one person."""
    enrolment, test, label, side = (row.cells.get(role, "") for role in ("speaker", "path", "target", "side"))
    if row.problem or not (enrolment and test and label):
        raise InputError(row.problem or f"expected {', '.join(layout.columns)}, as on the other lines")
    if (target := layout.labels.get(label.lower())) is None:
        raise InputError(f"expected a label such as 1, 0, target or nontarget, found {label!r}")
    if (channel := parse_side(side)) is not None:
        test += f":{side_name(channel)}"
    return enrolment, test, target


class _Finder:
    """Finds the speakers and recordings that a list names."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.rows = list(recordings)  # a row is added for each side of a call that only the list names
        self.origins: dict[int, int] = {}  # an added row -> the corpus's row that it is a side of
        self.names = Names(recording.key for recording in recordings)
        self.speakers = {canonical(recording.speaker): recording.speaker for recording in recordings}
        self.sides: dict[tuple[int, int | None], int] = {}  # (the corpus's row, side) -> the added row
        self.speaker, self.row = functools.cache(self._speaker), functools.cache(self._row)  # names repeat

    def _speaker(self, name: str) -> str | None:
        """The speaker of this name, unless a recording has exactly the same name."""
        return None if self.names.has(name) else self.speakers.get(canonical(name))

    def _row(self, name: str) -> int:
        """The index in `rows` of the recording, or of the side of one, that has this name."""
        if (row := self.names.find(name)) is None:
            raise InputError(f"{name} is not in the corpus")
        side, recording = parse_side(split_key(name).side or ""), self.rows[row]
        if side is None or side == recording.side or self.names.has(name):
            return row
        if recording.side is not None:
            raise InputError(f"{name} is not in the corpus, which has side {side_name(recording.side)} of it")
        if (row, side) not in self.sides:
            added = len(self.rows)
            self.sides[row, side], self.origins[added] = added, row
            self.rows.append(replace(recording, side=side, unique_name=False))
        return self.sides[row, side]
