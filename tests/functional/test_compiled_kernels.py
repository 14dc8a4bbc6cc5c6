"""Machine code on disk is never stale, mixed up or needed. Each test builds a tiny package of kernels."""

import importlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core import codegen, config

from spkrec.kernels.cpu import compiled, simd

FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2",
    "helpers.py": """
from spkrec.kernels.cpu.compiled import kernel
from .constants import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
""",
    "main.py": """
from spkrec.kernels.cpu.compiled import kernel
from tiny_kernels.helpers import scaled

@kernel
def answer(x):
    return scaled(x) + 1
""",
    "unrelated.py": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "tiny_kernels"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(compiled, "user_cache_dir", lambda *_, **__: tmp_path / "home" / "cache")
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.startswith("tiny_kernels")]:
        del sys.modules[name]
    compiled._sources_digest.cache_clear()
    compiled._imported_neighbours.cache_clear()


def fresh_kernel():
    forget()
    return importlib.import_module("tiny_kernels.main").answer


def as_a_new_process(x=10):
    """The answer, and whether it had to be compiled."""
    answer = fresh_kernel()
    return answer(x), bool(answer.stats.cache_misses)


def test_a_kernel_is_compiled_again_only_when_a_file_behind_it_changes(package):
    assert as_a_new_process() == (21, True)
    (package / "unrelated.py").write_text("edited = True")
    assert as_a_new_process() == (21, False)
    (package / "constants.py").write_text("FACTOR = 3")
    assert as_a_new_process() == (31, True)
    (package / "helpers.py").write_text(FILES["helpers.py"].replace("* x", "* x * x"))
    assert as_a_new_process() == (301, True)
    assert as_a_new_process() == (301, False)
    assert len(list(package.glob("__pycache__/*.nbc"))) == 2  # the outdated ones are gone


def test_damaged_code_is_compiled_again(package):
    as_a_new_process()
    (path,) = package.glob("__pycache__/main.*.nbc")
    whole = path.read_bytes()
    for damaged in (bytes(4), whole[:2000], whole[:1000] + bytes(1000) + whole[2000:]):
        path.write_bytes(damaged)
        assert as_a_new_process() == (21, True)
    assert as_a_new_process() == (21, False)


def test_a_read_only_installation_uses_the_home_and_needs_neither(package, tmp_path):
    """Permissions do not hold for root, but nobody can make a folder where a file is."""
    (package / "__pycache__").write_text("")
    assert [as_a_new_process(), as_a_new_process()] == [(21, True), (21, False)]
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").write_text("")
    assert [as_a_new_process(), as_a_new_process()] == [(21, True), (21, True)]


def test_numbas_own_variable_chooses_the_folder(package, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "chosen"))
    assert [as_a_new_process(), as_a_new_process()] == [(21, True), (21, False)]
    assert not (package / "__pycache__").exists()


def test_signatures_that_are_saved_at_once_are_not_mixed_up(package):
    answer, values = fresh_kernel(), [10, 0.25, 1j, np.float32(0.5)]
    expected = [answer(value) for value in values]
    shutil.rmtree(package / "__pycache__")
    saves = list(answer.overloads.items()) * 5
    with ThreadPoolExecutor(len(saves)) as pool:
        list(pool.map(lambda save: compiled._DiskCache(answer.py_func).save_overload(*save), saves))
    assert [as_a_new_process(value) for value in values] == [(value, False) for value in expected]


def test_code_for_another_cpu_is_not_loaded(package, monkeypatch):
    as_a_new_process()
    monkeypatch.setattr(codegen.JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "another", "+sse2"))
    assert as_a_new_process() == (21, True)


@pytest.mark.parametrize(
    ("chosen", "host", "lanes"),
    [("", "+avx512f", 16), ("", "+avx2,-avx512f", 16), (None, "+avx512f", 32), (None, "+avx2,-avx512f", 16)],
)
def test_the_width_of_vectors_follows_the_target_and_not_the_host(monkeypatch, chosen, host, lanes):
    """NUMBA_CPU_NAME=generic chooses "". Any CPU may load its code, and must cut the same tiles for it."""
    monkeypatch.setattr(config, "CPU_FEATURES", chosen)
    monkeypatch.setattr(codegen, "get_host_cpu_features", lambda: host)
    assert simd.count_lanes() == lanes
