"""The cache: one file of tensors for each entry, named by a digest of all that made it.

A name never changes its meaning, so nothing goes stale, and jobs that race write the same bytes.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from spkrec.files import CACHE_MARK, atomic


@dataclass(frozen=True)
class Cache:
    """Entries by kind, which is a sub-folder such as "features", and by key."""

    folder: Path

    def path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{key}{CACHE_MARK}.safetensors"

    def write(self, kind: str, key: str, tensors: dict[str, Tensor], facts: Any = None) -> None:
        """Store tensors, and any `facts` that JSON can hold. Readers see the whole entry or none of it."""
        # Copies, since safetensors refuses tensors that share memory.
        tensors = {
            name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, tensor in tensors.items()
        }
        text = json.dumps(facts)
        with atomic(self.path(kind, key)) as temporary:
            temporary.write_bytes(save(tensors, {"facts": text, "crc32": _crc32(key, text, tensors)}))

    def read(self, kind: str, key: str) -> tuple[dict[str, Tensor], Any] | None:
        """The tensors, in memory of their own, and the facts. None if the entry is absent or damaged."""
        try:
            with safe_open(self.path(kind, key), "pt") as file:
                header = file.metadata() or {}
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError):
            return None
        if header.get("crc32") != _crc32(key, header.get("facts", ""), tensors):
            return None
        return tensors, json.loads(header["facts"])

    def reread(self, kind: str, key: str) -> dict[str, Tensor]:
        """The tensors of an entry that this job has already read or written, mapped and not checked again."""
        return load_file(self.path(kind, key))

    def remove(self, kind: str, key: str) -> None:
        self.path(kind, key).unlink(missing_ok=True)

    @contextmanager
    def lock(self, kind: str, key: str) -> Iterator[None]:
        """Hold this while computing an entry, so that other jobs wait for it and do not repeat the work."""
        path = self.path(kind, key).with_suffix(".lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield


def _crc32(key: str, facts: str, tensors: dict[str, Tensor]) -> str:
    layout = [(name, tensor.dtype, tensor.shape) for name, tensor in sorted(tensors.items())]
    value = zlib.crc32(f"{key}{facts}{layout}".encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            value = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, value)
    return str(value)
