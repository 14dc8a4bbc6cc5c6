"""Atomic writes and content digests."""

import functools
import hashlib
import json
import operator
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CACHE_MARK = ".spkrec-cache"  # in the name of every cache entry, which tells it from a user's own files


@contextmanager
def atomic(path: Path, durable: bool = False, like: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, so readers never see half a file.

    With `durable`, the data reach the disk before the replacement, so that they survive a power cut.
    The file gets only the permissions that the old `path` and the file `like` share, where those exist.
    Even while it is being written, it is open to nobody else.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    modes = [stat.S_IMODE(other.stat().st_mode) for other in (path, like) if other and other.exists()]
    mode = functools.reduce(operator.and_, modes) if modes else 0o666
    temporary = path.with_name(f".{digest(path.name)[:8]}{uuid.uuid4().hex}.part")
    try:
        temporary.touch(mode | stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
        yield temporary
        if durable:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        if modes:
            temporary.chmod(mode)  # the umask may have removed some of these permissions
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def leftovers(path: Path) -> list[Path]:
    """The temporary files of writes to `path` that never finished, or are still going on."""
    return list(path.parent.glob(f".{digest(path.name)[:8]}*.part"))


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def digest(*values: Any) -> str:
    """A digest of plain values that is the same in every process."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
