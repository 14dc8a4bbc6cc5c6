"""The examples of the guides, run as they are written."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from small_systems import takes_of

from spkrec.component import Component

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)


@pytest.fixture
def follow(spkrec, tmp_path, monkeypatch):
    """Write the blocks that have a file name, and run the Python and shell ones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Component, "registry", dict(Component.registry))
    monkeypatch.setenv("SPKREC_CACHE", str(tmp_path / "cache"))

    def follow(page):
        names = {}
        for language, title, text in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            if title:
                Path(title).parent.mkdir(parents=True, exist_ok=True)
                Path(title).write_text(text, encoding="utf-8")
            elif language == "python":
                exec(compile(text, page, "exec"), names)
            elif language == "sh":
                for line in text.splitlines():
                    outcome = spkrec(*shlex.split(line, comments=True)[1:])
                    assert outcome.status == 0, (line, outcome)
        return names

    yield follow
    for name in "my_parts", "my_steps":
        sys.modules.pop(name, None)


def test_the_enrolment_guide(follow, speech, tmp_path):
    takes = list(takes_of(speech, "enroll").values())
    for name, paths in zip(["alice", "bob", "carol", "dan", "erin", "frank"], takes, strict=False):
        shutil.copytree(paths[0].parent, tmp_path / "people" / name)
    shutil.copytree(takes[6][0].parent, tmp_path / "grace")
    for name in "call.flac", "hello.flac":
        shutil.copy(takes[0][0], tmp_path / name)
    names = follow("enrolment.md")
    assert names["match"].speaker == "alice" and ("heidi", None) in names["recognizer"].entries


def test_the_reuse_guide(follow, speech, tmp_path):
    shutil.copytree(speech.recordings[0].source.parent, tmp_path / "alice")
    assert type(follow("reuse.md")["recognizer"].system.model).__name__ == "NearestMean"
    assert len(list(tmp_path.glob("sweep/*/metrics.json"))) == 2


def test_the_step_of_the_design_page(follow, tmp_path):
    follow("design.md")
    first, again = ((tmp_path / name / "scores.csv").read_text() for name in ("scaled", "again"))
    assert first == again and "taken from scaled: scale" in (tmp_path / "again/metrics.json").read_text()
