"""`spkrec cache`: what the cache holds, and clearing it.

The folder may be shared with anything, so files count as spkrec's only by the names that it gives them.
"""

import csv
import re
import shutil
from collections import defaultdict
from pathlib import Path

from omegaconf import OmegaConf

from spkrec.errors import InputError
from spkrec.files import CACHE_MARK
from spkrec.setups import CONFIGS

UNFINISHED_ENTRY = re.compile(r"\.[0-9a-f]{40}\.part")
SYNTHETIC_CORPUS = re.compile(r"[0-9a-f]{32}")
UNFINISHED_CORPUS = re.compile(r"\.[0-9a-f]{32}\.(part|lock)")


def cache(clear: bool, cache_dir: Path | None) -> int:
    folder = Path(cache_dir or OmegaConf.select(OmegaConf.load(CONFIGS / "config.yaml"), "cache_dir"))
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    computed = _entries(folder) + _synthetic_corpora(folder / "synthetic")
    sizes: dict[str, int] = defaultdict(int)
    for path in computed:
        sizes[path.parent.name] += sum(file.stat().st_size for file in _files(path))
    if clear:
        _delete(computed)
    print(f"{'Cleared from' if clear else 'In'} {folder.absolute()}:")
    for kind, size in sorted(sizes.items()):
        if size:
            print(f"  {kind:<14}{_readable(size)}")
    print(f"  {'total':<14}{_readable(sum(sizes.values()))}")
    if (folder / "librispeech").is_dir():
        print(f"The download in {folder / 'librispeech'} is neither counted nor cleared.")
    return 0


def _entries(folder: Path) -> list[Path]:
    """The cache's entries and their locks, and the temporary files that killed jobs left beside them."""
    marked = [path for suffix in ("safetensors", "lock") for path in folder.glob(f"*/*{CACHE_MARK}.{suffix}")]
    kinds = {path.parent for path in marked}
    unfinished = [path for kind in kinds for path in kind.iterdir() if UNFINISHED_ENTRY.fullmatch(path.name)]
    return [path for path in marked + unfinished if path.is_file()]


def _synthetic_corpora(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("*") if not path.is_symlink()]
    return [path for path in paths if UNFINISHED_CORPUS.fullmatch(path.name) or _is_only_a_corpus(path)]


def _is_only_a_corpus(folder: Path) -> bool:
    """Whether spkrec generated this folder, and nobody has put a file of their own into it."""
    own = {folder / "SYNTHETIC", folder / "manifest.csv"}
    if not SYNTHETIC_CORPUS.fullmatch(folder.name) or not all(path.is_file() for path in own):
        return False
    with (folder / "manifest.csv").open(newline="", encoding="utf-8", errors="replace") as file:
        own |= {folder / cell for row in csv.reader(file) for cell in row}
    return own.issuperset(_files(folder))


def _files(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _delete(paths: list[Path]) -> None:
    for path in sorted(paths):  # ".NAME.part" sorts first, so it is gone before the rename below
        if not path.is_dir():
            path.unlink(missing_ok=True)
        elif path.suffix == ".part":
            shutil.rmtree(path)
        else:  # renamed first, so that an interruption cannot leave half a corpus under its real name
            shutil.rmtree(path.rename(path.with_name(f".{path.name}.part")))
    for kind in {path.parent for path in paths}:
        if not kind.is_symlink() and not any(kind.iterdir()):
            kind.rmdir()


def _readable(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:6.1f} {unit}"
    return f"{size / 1e3:6.1f} kB"
