"""Dividing recordings into enrolment and tests, and keeping the two apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spkrec.data.recording import Corpus, Entry, Probe, Recording, clean_name
from spkrec.errors import InputError, refuse_all
from spkrec.files import digest

TOUCHING = 1e-6  # seconds; spans that share only a boundary do not overlap


def shuffle_key(recording: Recording, seed: int) -> str:
    """A seeded order that depends on names alone, so not on row order, location or the kind of slash."""
    key = digest(seed, clean_name(recording.name).replace("\\", "/"), recording.start or 0.0, recording.end)
    return key if recording.side is None else digest(key, recording.side)


def assign_splits(recordings: Sequence[Recording], seed: int, test_fraction: float) -> list[Recording]:
    """Divide each entry's rows that have no split into enrolment and tests. A lone take is enrolled.

    Where an entry has several sessions, no session is shared between enrolment and tests.
    """
    if not 0 < test_fraction < 1:
        raise InputError(f"test_fraction must lie between 0 and 1, got {test_fraction}")
    if any(recording.split in ("enroll", "test") for recording in recordings):
        blank = [recording.describe() for recording in recordings if recording.split is None]
        refuse_all([f"{row}: split is empty, though other rows say enroll or test" for row in blank], "rows")
    result = list(recordings)
    for rows in _unsplit(recordings).values():
        rows.sort(key=lambda row: shuffle_key(recordings[row], seed))
        wanted = min(max(round(len(rows) * test_fraction), 1), len(rows) - 1)
        sizes = Counter(recordings[row].session for row in rows)
        tests = set(rows[:wanted])
        if len(sizes) > 1:
            sessions = _test_sessions(sizes, wanted, digest(seed, recordings[rows[0]].speaker))
            tests = {row for row in rows if recordings[row].session in sessions}
        for row in rows:
            result[row] = replace(recordings[row], split="test" if row in tests else "enroll")
    return result


def describe_split(recordings: Sequence[Recording]) -> list[str]:
    """A note on how `assign_splits` divides these rows, if it divides any."""
    entries = _unsplit(recordings)
    apart = sum(len({recordings[row].session for row in rows}) > 1 for rows in entries.values())
    noun = "passwords" if any(phrase for _, phrase in entries) else "speakers"
    if not entries:
        return []
    if apart == len(entries):
        return ["split by session: enrolment and tests come from different sessions"]
    if apart:
        return [f"split by session for {apart} of {len(entries)} {noun}; the others have one, split by take"]
    return ["split by take, as nobody has two sessions: tests may share a session with the enrolment"]


def _unsplit(recordings: Sequence[Recording]) -> dict[Entry, list[int]]:
    """For each entry, the indices of its rows that have no split."""
    by_entry = defaultdict(list)
    for row, recording in enumerate(recordings):
        if recording.split is None:
            by_entry[recording.entry].append(row)
    return by_entry


def _test_sessions(sizes: Counter[str | None], wanted: int, seed: str) -> list[str | None]:
    """The sessions to test on: at least one, and never all. `sizes` counts the takes of each.

    Sessions are tried in a seeded order, and taken if they bring the number of tests nearer to `wanted`.
    """
    order = sorted(sizes, key=lambda session: digest(seed, session))
    chosen: list[str | None] = []
    missing = wanted
    for session in order:
        if sizes[session] < 2 * missing and len(chosen) < len(order) - 1:
            chosen.append(session)
            missing -= sizes[session]
    return chosen or [min(order, key=sizes.__getitem__)]


def refuse_overlaps(corpus: Corpus) -> None:
    """Refuse tests whose audio also trains or enrols. With a trial list, only the claimed entry counts."""
    claims = defaultdict(set)
    for entry, test, _ in corpus.trials or ():
        claims[test].add(entry)
    problems = [
        f"the test {test.describe()} has the same audio as {other.describe()} in {other.split}; "
        "remove one, or set data.allow_overlap=true"
        for index, test, other in _shared_audio(corpus)
        if corpus.trials is None or other.split != "enroll" or other.entry in claims[index]
    ]
    refuse_all(problems, "tests")


def _shared_audio(corpus: Corpus) -> Iterator[tuple[int, Recording, Recording]]:
    """Each test, with its index in the split, and each recording of another split that it overlaps."""
    tests: list[tuple[Recording, Probe]] = []
    others: dict[str, list[tuple[Recording, Probe]]] = defaultdict(list)
    for recording, probe in zip(corpus.recordings, corpus.probes, strict=True):
        if recording.split == "test":
            tests.append((recording, probe))
        else:
            others[probe.whole].append((recording, probe))
    for index, (test, probe) in enumerate(tests):
        start = test.start or 0.0
        for other, other_probe in others.get(probe.whole, ()):
            if None not in (test.side, other.side) and test.side != other.side:
                continue
            offset = (other.start or 0.0) - start
            if TOUCHING - other_probe.seconds < offset < probe.seconds - TOUCHING:
                yield index, test, other
