"""Model files: safetensors, with a JSON description and a checksum in the header. Loading runs no code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spkrec.buffers import tensor_digest
from spkrec.errors import InputError
from spkrec.files import atomic, leftovers
from spkrec.packing import pack, unpack

FORMAT = 2


def write_model(
    path: Path, description: dict[str, Any], tensors: dict[str, Tensor], like: Path | None = None
) -> None:
    """Replace `path` in one step, so that a kill leaves the old file whole.

    The file is open to no more people than the file `like`.
    """
    tensors = {
        name: t.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, t in pack(tensors).items()
    }
    text = json.dumps(description)
    metadata = {"spkrec_format": str(FORMAT), "description": text, "sha256": tensor_digest(tensors, text)}
    try:
        with atomic(path, durable=True, like=like) as temporary:
            temporary.write_bytes(save(tensors, metadata))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from error


def require(path: Path) -> None:
    if not path.is_file():
        problem = "it is a folder, not a model file" if path.is_dir() else "no such model file"
        raise InputError(f"{path}: {problem}")


def read_model(path: Path) -> tuple[int, dict[str, Any], dict[str, Tensor]]:
    """The format, the description and the tensors."""
    require(path)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("spkrec_format", "")
            if not version.isdecimal():
                raise InputError(f"{path} is not a spkrec model file")
            if int(version) > FORMAT:
                raise InputError(
                    f"{path} has format {version}, newer than this spkrec's {FORMAT}: upgrade spkrec"
                )
            # Copies, since Windows cannot replace a file while views of it are alive.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged or is not a spkrec model file ({error})") from error
    if tensor_digest(tensors, metadata.get("description", "")) != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its checksum does not match")
    return int(version), json.loads(metadata["description"]), unpack(tensors)


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Hold this from reading a model file to writing it, so that neither of two changes at once is lost."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for leftover in leftovers(path):  # from a save that was killed; it may hold speakers since removed
            leftover.unlink()
        yield
