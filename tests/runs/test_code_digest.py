"""The digest of code follows every edit that could change a result, and no other."""

import functools
import importlib
import subprocess
import sys

import pytest

from spkrec import provenance
from spkrec.provenance import code_digest

FILES = {
    "mine/__init__.py": "",
    "mine/models/__init__.py": "",
    "mine/models/net.py": """
import importlib, json
import plain_helper
from mine_base import Base
from . import sibling
from ..tools.starred import *

class Net(Base):
    def forward(self):
        import lazy.spaces.deep
        from ..tools.late import thing
        import absent_module, broken, library, other_of_mine, wave
        return importlib.import_module("by_name")
""",
    "mine/models/sibling.py": "from . import net",
    "mine/tools/__init__.py": "",
    "mine/tools/late.py": "raise SystemExit('a digest imports nothing')",
    "mine/tools/starred/__init__.py": "__all__ = ['listed']",
    "mine/tools/starred/listed.py": "",
    "mine_base.py": "class Base: ...",
    "plain_helper.py": "def helper():\n    import second_helper",
    "second_helper.py": "",
    "by_name.py": "",
    "broken.py": "def (",
    "wave.py": "",  # named like one of Python's own
    "lazy/spaces/deep.py": "",
    "library/__init__.py": "",
    "library/inner.py": "",
    "other_of_mine/__init__.py": "import third_of_mine",
    "third_of_mine.py": "",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    for name, text in (FILES | {"unused.py": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    yield folder
    for name, module in list(sys.modules.items()):
        if str(folder) in str(getattr(module, "__dict__", {}).get("__spec__")):
            del sys.modules[name]


def install(site, package, version="1.0", by_path=False):
    info = site / f"{package}-1.0.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    (info / "RECORD").write_text(f"{package}/__init__.py,,\n")
    if by_path:
        (info / "direct_url.json").write_text('{"url": "file:///src", "dir_info": {}}')


def as_in_a_new_process():
    for cached in (provenance._outside_code, provenance._installed, provenance._distributions):
        cached.cache_clear()
    return code_digest(importlib.import_module("mine.models.net").Net)


@pytest.mark.parametrize("installed", [False, True])
def test_an_edit_to_any_module_behind_a_class_changes_its_digest(site, installed):
    install(site, "library")
    if installed:
        install(site, "mine")
        install(site, "other_of_mine", by_path=True)
    seen = [as_in_a_new_process()]
    (site / "unused.py").write_text("edited = True")
    assert as_in_a_new_process() == seen[0]
    for name, text in FILES.items():
        (site / name).write_text(f"{text}\nedited = True\n")
        seen.append(as_in_a_new_process())
        assert seen[-1] not in seen[:-1], name
    install(site, "library", "2.0")
    assert as_in_a_new_process() not in seen


def test_the_digest_is_the_same_in_another_process_and_after_late_imports(site):
    before = as_in_a_new_process()
    importlib.import_module("lazy.spaces.deep")
    assert as_in_a_new_process() == before
    script = f"""
import sys
sys.path.insert(0, {str(site)!r})
from mine.models.net import Net
from spkrec.provenance import code_digest
print(code_digest(Net))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == before


def test_functions_count_however_they_are_wrapped(site):
    helper = importlib.import_module("plain_helper").helper
    assert code_digest(helper) == code_digest(functools.partial(functools.cache(helper))) != code_digest()


@pytest.mark.parametrize("module", [None, "__main__", "nowhere", __name__])
def test_a_class_with_no_source_is_never_taken_for_another(module):
    def typed():
        names = {"__name__": module} if module else {}
        exec("class Typed:\n    def forward(self): ...", names)
        return names["Typed"]

    first, second = typed(), typed()
    assert code_digest(first) == code_digest(first) != code_digest(second)


def test_closures_of_one_source_are_told_apart():
    def scaled(factor):
        return lambda x: factor * x

    assert code_digest(scaled(1)) != code_digest(scaled(2))


def test_the_versions_of_the_libraries_count(site):
    before = code_digest()
    install(site, "soxr", "99")
    provenance._own_code.cache_clear()
    upgraded = code_digest()
    provenance._own_code.cache_clear()
    assert upgraded != before
