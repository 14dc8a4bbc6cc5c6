"""Compiling kernels, and keeping the machine code on disk.

Numba's own cache overlooks edits to the files that a kernel imports, mixes up signatures that two processes
compile at once, and fails where no folder is writable. Here each compiled signature is a file of its own. Its
name holds digests of the sources, the signature, the CPU and the library versions, so no index is needed.
"""

import ast
import contextlib
import functools
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from spkrec.files import atomic, digest, file_digest


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use. It releases the GIL, and divides by zero as NumPy does."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy")
    dispatcher._cache = _DiskCache(function)
    return dispatcher


class _DiskCache(caching.NullCache):
    """Replaces the cache of one Numba function. Numba calls `load_overload` and `save_overload`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = Path(inspect.getfile(function))
        self.name = f"{source.stem}.{function.__qualname__}"
        self.sources = _sources_digest(source)[:16]
        self.beside_source = source.parent / "__pycache__"
        self.folders = [self.beside_source, Path(user_cache_dir("numba", appauthor=False), "spkrec")]
        if chosen := config.CACHE_DIR:  # type: ignore[attr-defined]
            self.folders.insert(0, Path(chosen, "spkrec"))

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
        variant = digest(str(signature), codegen.magic_tuple(), versions)[:16]
        return f"{self.name}.{self.sources}.{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Saved code needs only Numba's runtime. Loading its compiler too would take a third of a second.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for folder in self.folders:
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, code = content[:4], content[4:]
            if code and checksum == _checksum(code):
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Save compiled code in the first writable folder. If there is none, every process compiles anew."""
        # Such code has memory addresses built in, of a ctypes function or a large global array for example.
        # They are valid only in this process, so another process must not load it.
        if result.library.has_dynamic_globals:
            return
        code = serialize.dumps(result._reduce())
        for folder in self.folders:
            with contextlib.suppress(OSError):
                with atomic(folder / self._file_name(signature, result.codegen)) as temporary:
                    temporary.write_bytes(_checksum(code) + code)
                self._remove_outdated()
                return

    def _remove_outdated(self) -> None:
        """Delete code compiled from older sources, except in folders that other installations may share."""
        for path in self.beside_source.glob(f"{self.name}.*.nbc"):
            if self.sources not in path.name:
                with contextlib.suppress(OSError):
                    path.unlink()


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(4)


@functools.cache
def _sources_digest(source: Path) -> str:
    """A digest of a file and of the files beside it that it imports, directly or through each other."""
    files = [source]
    for file in files:  # the list grows as imports are found
        files += [other for other in _imported_neighbours(file) if other not in files]
    return digest(sorted(map(file_digest, files)))


@functools.cache
def _imported_neighbours(source: Path) -> set[Path]:
    names = set()
    for node in ast.parse(source.read_bytes()).body:  # Numba cannot compile an import inside a function
        if isinstance(node, ast.Import | ast.ImportFrom):
            names |= {getattr(node, "module", None) or "", *(alias.name for alias in node.names)}
    paths = {source.with_name(f"{name.rpartition('.')[2]}.py") for name in names}
    return {path for path in paths if path.is_file()}
