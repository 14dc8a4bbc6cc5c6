"""From a manifest or a folder to a corpus that is split and checked."""

from dataclasses import replace
from pathlib import Path

from spkrec.data.audio import probe_all
from spkrec.data.kaldi import read_kaldi
from spkrec.data.manifest import read_manifest
from spkrec.data.recording import Corpus, Recording
from spkrec.data.splits import assign_splits, refuse_overlaps
from spkrec.data.tree import SUFFIXES, read_tree
from spkrec.data.trial_lists import apply_trials
from spkrec.errors import InputError

SYNTHETIC_MARKER = "SYNTHETIC"


def read_recordings(path: Path, columns: str | None = None) -> list[Recording]:
    """The rows of a manifest, a folder of speakers' folders or a Kaldi data folder. No audio is opened."""
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        return read_kaldi(path) if (path / "wav.scp").exists() else read_tree(path)
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path}: it is one recording; give a manifest, or a folder of speakers' folders")
    return read_manifest(path)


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
    columns: str | None = None,
) -> Corpus:
    """Read, split and probe a corpus. `seed` and `test_fraction` apply where it gives no split.

    All rows of `background` replace the corpus's own background. `columns` names a manifest's columns.
    """
    recordings, listed = read_recordings(path, columns), None
    if trials is None:
        recordings = assign_splits(recordings, seed, test_fraction)
    else:
        recordings, listed = apply_trials(recordings, Path(trials).expanduser())
    if background is not None:
        recordings = [row for row in recordings if row.split != "background"]
        recordings += [replace(row, split="background") for row in read_recordings(background)]
    corpus = Corpus(recordings, is_synthetic(path), listed, probe_all(recordings))
    if not corpus.split("enroll"):
        raise InputError(f"{path}: nothing to enrol; give some rows the split `enroll`")
    if not corpus.split("test"):
        raise InputError(
            f"{path}: nothing to test; add `test` rows or, with no splits, a speaker's second take"
        )
    if not allow_overlap:
        refuse_overlaps(corpus)
    return corpus
