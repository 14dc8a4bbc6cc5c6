"""From a manifest or a folder to a corpus that is split and checked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spkrec.data.audio import probe_all
from spkrec.data.kaldi import read_kaldi
from spkrec.data.manifest import read_manifest
from spkrec.data.recording import Corpus, Recording
from spkrec.data.splits import assign_splits, describe_split, refuse_overlaps
from spkrec.data.tree import describe_speakers, read_tree, refuse_folder_above
from spkrec.data.trial_lists import apply_trials
from spkrec.errors import InputError
from spkrec.lists.names import SUFFIXES

SYNTHETIC_MARKER = "SYNTHETIC"

Columns = str | Sequence[str] | None


def read_recordings(path: Path, columns: Columns = None) -> list[Recording]:
    """The rows of a manifest, a folder of speakers' folders or a Kaldi data folder."""
    path = _absolute(path)
    recordings = _read(path, columns)
    if _is_tree(path):
        refuse_folder_above(path, recordings)
    return recordings


def is_synthetic(path: Path) -> bool:
    """Whether the synthetic corpus's marker lies beside a manifest, or in or above a folder."""
    path = Path(path).expanduser().resolve()
    folders = [path, *path.parents] if path.is_dir() else [path.parent]
    return any((folder / SYNTHETIC_MARKER).is_file() for folder in folders)


def load_corpus(
    path: Path,
    *,
    seed: int,
    test_fraction: float = 0.3,
    trials: Path | None = None,
    allow_overlap: bool = False,
    background: Path | None = None,
    columns: Columns = None,
) -> Corpus:
    """Read, split and probe a corpus. `seed` and `test_fraction` apply where it gives no split.

    All rows of `background` replace the corpus's own background. `columns` names a manifest's columns.
    """
    path = _absolute(path)
    given, listed_trials = _read(path, columns), None
    notes = [describe_speakers(path, given)] if _is_tree(path) else []
    if trials is None:
        recordings = assign_splits(given, seed, test_fraction)
        notes += describe_split(given)
    else:
        recordings, listed_trials = apply_trials(given, Path(trials).expanduser())
    if background is not None:
        recordings = [row for row in recordings if row.split != "background"]
    # Folders need not be speakers if a trial list enrols only recordings that it names (they have a
    # `person`). CN-Celeb's lists do so, and its folders are `enroll` and `test`.
    if _is_tree(path) and any(row.split != "test" and row.person is None for row in recordings):
        refuse_folder_above(path, given, several=True)
    if background is not None:
        recordings += read_background(_absolute(background), recordings, notes)
    drawn = trials is None and any(row.split is None for row in given)
    corpus = Corpus(recordings, is_synthetic(path), listed_trials, probe_all(recordings), notes, drawn)
    if not corpus.split("enroll"):
        raise InputError(f"{path}: nothing to enrol; give some rows the split `enroll`")
    if not corpus.split("test"):
        raise InputError(
            f"{path}: nothing to test; add `test` rows or, with no splits, a speaker's second take"
        )
    if not allow_overlap:
        refuse_overlaps(corpus)
    return corpus


def _absolute(path: Path) -> Path:
    return Path(path).expanduser().absolute()


def _is_tree(path: Path) -> bool:
    return path.is_dir() and not (path / "wav.scp").exists()


def _read(path: Path, columns: Columns) -> list[Recording]:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        if columns:
            raise InputError(f"{path}: it is a folder, and only a manifest has columns to name")
        return read_tree(path) if _is_tree(path) else read_kaldi(path)
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path}: it is one recording; give a manifest, or a folder of speakers' folders")
    recordings = read_manifest(path, columns)
    # A segment whose file is listed only once needs no span in its key.
    uses = Counter(row.name for row in recordings)
    return [
        replace(row, unique_name=True)
        if uses[row.name] == 1 and row.side is None and row.key != row.name
        else row
        for row in recordings
    ]


def read_background(path: Path, others: list[Recording], notes: list[str]) -> list[Recording]:
    """Every row at `path`, as background. Remarks for the run to print are appended to `notes`.

    One remark warns of speakers who are also among `others`, the corpus's own rows.
    """
    rows = _read(path, None)
    if _is_tree(path):
        refuse_folder_above(path, rows, several=True)
        notes.append(describe_speakers(path, rows))
    if shared := {row.speaker for row in rows} & {row.identity for row in others if row.split != "dev"}:
        notes.append(
            f"{len(shared)} speakers of the background, such as {min(shared)}, are named like evaluation "
            "speakers; if they are the same people, the results are too good"
        )
    return [replace(row, split="background") for row in rows]
