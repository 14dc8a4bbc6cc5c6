"""`spkrec extract`: a model's vectors or frames, by recording."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spkrec.data.corpus import read_recordings
from spkrec.data.recording import Recording
from spkrec.data.tree import SUFFIXES, media_files
from spkrec.errors import InputError
from spkrec.files import atomic
from spkrec.recognizer import Recognizer, model_files
from spkrec.recognizer.embeddings import embeddings

Arrays = Iterable[tuple[str, np.ndarray]]


def extract(model_file: Path, path: Path, out: Path, frames: bool, device: str | None) -> int:
    if out.suffix not in WRITERS:
        raise InputError(f"--out {out}: the name must end in {' or '.join(WRITERS)}")
    rows = list({row.key: row for row in _recordings(path)}.values())
    if out.suffix == ".ark" and (spaced := [row.key for row in rows if len(row.key.split()) > 1]):
        raise InputError(f"Kaldi's keys have no spaces, and {spaced[0]!r} does; write an .npz")
    system = Recognizer(model_files.load_run(model_file), device).system
    arrays = ((rows[place].key, values.numpy()) for place, values in embeddings(system, rows, frames))
    with atomic(out) as temporary:
        WRITERS[out.suffix](temporary, arrays)
    count = "1 recording" if len(rows) == 1 else f"{len(rows):,} recordings"
    print(f"{out}: the {'frames' if frames else 'vectors'} of {count}")
    return 0


def _recordings(path: Path) -> list[Recording]:
    """The recordings of a single file, of a folder of files, or of a corpus, keyed as in a run."""
    if path.is_file() and path.suffix.lower() in SUFFIXES:
        return [Recording(path, str(path))]
    flat = path.is_dir() and not (path / "wav.scp").exists() and not any(p.is_dir() for p in path.iterdir())
    if flat and (files := list(media_files(path))):
        return [Recording(file, file.name) for file in files]
    return read_recordings(path)


def _write_npz(path: Path, arrays: Arrays) -> None:
    """Write the arrays one at a time. `numpy.savez` would need them all in memory."""
    with zipfile.ZipFile(path, "w") as archive:
        for key, values in arrays:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, values)


def _write_ark(path: Path, arrays: Arrays) -> None:
    try:
        import kaldiio
    except ModuleNotFoundError:
        raise InputError("an .ark needs the extra `kaldi`: pip install kaldiio") from None
    with path.open("wb") as file:
        for key, values in arrays:
            kaldiio.save_ark(file, {key: values})


WRITERS = {".npz": _write_npz, ".ark": _write_ark}
