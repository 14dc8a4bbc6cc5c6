"""Which code is behind a result. Cache keys hold its digest, so no edit or upgrade leaves stale results.

Users' imports are read from their source and never run, so the digest is the same whether or not an
import inside a function has happened yet.
"""

import ast
import functools
import inspect
import os
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from spkrec.files import digest, file_digest

# What spkrec itself computes and decodes with. Their versions are in every digest.
LIBRARIES = ("av", "lightning", "numba", "numpy", "soundfile", "soxr", "torch", "torchaudio", "transformers")
MAX_OWN_FILES = 200  # an installed package with more is a library, too slow to read import by import


class _Module(NamedTuple):
    file: Path | None  # a namespace package has none
    folders: list[str]  # where a package keeps its modules


def code_digest(*classes_or_functions: Any) -> str:
    """A digest of spkrec's source, its libraries' versions, and all other code behind the arguments.

    The other code is the arguments' modules, their base classes' modules, and whatever those import.
    Code with no source file, such as a class typed at a prompt, gets a random digest, so it never matches
    the cache of another process.
    """
    parts = {part for code in classes_or_functions for part in _parts(code)}
    return digest(_own_code(), sorted(set(map(_outside_code, parts)) - {""}))


def _parts(code: Any) -> tuple[Any, ...]:
    """The classes and plain functions that `code` consists of."""
    if isinstance(code, type):
        return code.__mro__
    if isinstance(code, functools.partial):
        return _parts(code.func)
    if inspect.ismethod(code):
        owner = code.__self__
        return _parts(owner if isinstance(owner, type) else type(owner))
    code = inspect.unwrap(code)
    return (code,) if inspect.isroutine(code) else type(code).__mro__


@functools.cache
def _own_code() -> str:
    versions = [[found.version for found in metadata.distributions(name=name)][:1] for name in LIBRARIES]
    return digest(
        [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))],
        sys.version_info[:2],
        versions,
    )


@functools.cache
def _outside_code(code: Any) -> str:
    """A digest of the module that defines `code`, with its imports. Empty where `_own_code` covers it."""
    name = code.__module__ or ""
    package = name.partition(".")[0]
    if package in ("spkrec", *LIBRARIES):
        return ""
    module = _find(name)
    if _is_standard(package):
        # A class made by `exec` or `type` also names a standard module, but is not found in it.
        is_defined_there = getattr(sys.modules.get(name), code.__name__, None) is code
        return "" if is_defined_there else uuid.uuid4().hex
    if not (module and module.file and module.file.is_file()) or _made_at_run_time(code):
        return uuid.uuid4().hex
    return digest(code.__qualname__, _imported_code(name))


def _made_at_run_time(code: Any) -> bool:
    """Whether the module's source fails to say what `code` does, as for a closure or a text given to exec."""
    if "<" in code.__qualname__:  # <lambda> or <locals>
        return True
    members = vars(code).items() if isinstance(code, type) else [("", code)]
    written = [member for name, member in members if not name.startswith("__")]  # dataclasses generate some
    return any(inspect.isfunction(f) and f.__code__.co_filename.startswith("<") for f in written)


def _imported_code(start: str) -> dict[str, str]:
    """Digests of module `start`, of all that it imports in turn, and of the installed packages among them."""
    home = start.partition(".")[0]
    digests, seen, waiting = {}, set(), [start]
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if name in seen or package in ("spkrec", *LIBRARIES) or _is_standard(package):
            continue
        seen.add(name)
        if installed := _installed(package):
            digests[f"installed {package}"] = installed.digest
            may_be_the_users = installed.by_path or package == home
            if installed.files > MAX_OWN_FILES or not may_be_the_users:
                continue  # a library, whose imports are not followed
        waiting.append(name.rpartition(".")[0] or name)  # importing a module runs its package
        module = _find(name)
        if module and module.file and module.file.is_file():
            digests[name] = file_digest(module.file)
            if module.file.suffix == ".py":
                waiting += _imports(module.file, name if module.folders else name.rpartition(".")[0])
        elif module and module.file:  # inside an archive
            digests[name] = uuid.uuid4().hex
    return digests


def _imports(file: Path, package: str) -> Iterator[str]:
    """The full name of everything that a file of `package` may import, anywhere in it."""

    def absolute(name: str, level: int) -> str:
        """`level` is the number of leading dots: 1 is `package`, and 2 its parent."""
        parents = package.split(".")[: package.count(".") + 2 - level] if level else []
        return ".".join(filter(None, [*parents, name]))

    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # such a file cannot be imported, so its imports never run
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                source = absolute(module or "", level)
                yield from (f"{source}.{alias.name}" for alias in names)  # each may be a module
            case ast.Call(
                ast.Attribute(attr="import_module") | ast.Name("import_module" | "__import__"),
                [ast.Constant(str(name)), *_],
            ):
                yield absolute(name.lstrip("."), len(name) - len(name.lstrip(".")))
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):  # for `import *`
                yield from (f"{package}.{item.value!s}" for item in items if isinstance(item, ast.Constant))


def _find(name: str) -> _Module | None:
    """Where a module lies, without importing it or its package."""
    if name in sys.modules:
        attributes = getattr(sys.modules[name], "__dict__", {})
        file = attributes.get("__file__")
        return _Module(Path(file) if file else None, list(attributes.get("__path__", [])))
    parent, _, last = name.rpartition(".")
    spec: ModuleSpec | None = None
    if not parent and last:
        spec = find_spec(last)
    elif parent and (package := _find(parent)):
        spec = PathFinder.find_spec(last, package.folders)
    if spec is None:
        return None
    file = Path(spec.origin) if spec.origin and spec.has_location else None
    return _Module(file, list(spec.submodule_search_locations or []))


def _is_standard(package: str) -> bool:
    """Whether `package` is in the standard library, and not a user's module of the same name."""
    if package not in sys.stdlib_module_names:
        return False
    module = _find(package)
    return not (module and module.file) or module.file.is_relative_to(sysconfig.get_path("stdlib"))


class _Installed(NamedTuple):
    digest: str  # of its version and its files' sizes and times, so that an edit in place counts
    files: int
    by_path: bool  # installed from a folder, a file or a repository, as users' own packages are


@functools.cache
def _installed(package: str) -> _Installed | None:
    """How a top-level package was installed. None for code that no installer copied, as when editable."""
    module = _find(package)
    if module is None:
        return None
    places = [module.file] if module.file and not module.folders else list(map(Path, module.folders))
    owners = [
        distribution
        for place in places
        for distribution, names in _distributions(place.parent)
        if place.name in names
    ]
    if not owners:
        return None
    files = sorted(file for place in places for file in _code_files(place))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]
    by_path = any(owner.read_text("direct_url.json") for owner in owners)
    return _Installed(digest(sorted(owner.version for owner in owners), stamps), len(files), by_path)


@functools.cache
def _distributions(folder: Path) -> list[tuple[metadata.Distribution, set[str]]]:
    """Each distribution installed in `folder`, with the names that it put there."""
    return [
        (found, {line.partition("/")[0].partition(",")[0] for line in record.splitlines()})
        for found in metadata.distributions(path=[str(folder)])
        if (record := found.read_text("RECORD"))
    ]


def _code_files(place: Path) -> Iterator[str]:
    if place.is_file():
        yield str(place)
    for folder, _, names in os.walk(place):
        yield from (f"{folder}/{name}" for name in names if name.endswith((".py", ".so", ".pyd")))
