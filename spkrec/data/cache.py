"""The feature cache: one file per stream and shard, named by a digest of all that made it.

A name never changes its meaning, so nothing goes stale, and jobs that race write the same bytes.
"""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from spkrec.batch import Stream
from spkrec.files import atomic


def stream_path(folder: Path, key: str) -> Path:
    return folder / "features" / f"{key}.safetensors"


def read_stream(path: Path) -> Stream | None:
    """None if the file is absent or not whole."""
    try:
        return Stream(**load_file(path))
    except (FileNotFoundError, SafetensorError):
        return None


def write_stream(path: Path, stream: Stream) -> None:
    with atomic(path) as temporary:
        save_file({name: tensor.contiguous() for name, tensor in stream._asdict().items()}, temporary)


def read_streams(paths: dict[str, Path]) -> dict[str, Stream]:
    return {name: Stream(**load_file(path)) for name, path in paths.items()}
