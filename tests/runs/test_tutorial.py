"""docs/tutorial.md, command by command."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from spkrec.cli import main

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_goes_from_a_corpus_to_a_table_and_a_figure(manifest, monkeypatch, capfd):
    devices = ["phone", "laptop"]
    manifest.write(
        [row | {"device": devices[int(row["speaker"][-1]) % 2]} for row in manifest.rows], "corpus.csv"
    )
    monkeypatch.chdir(manifest.folder)
    monkeypatch.delenv("SPKREC_CACHE", raising=False)
    for line in re.findall(r"```sh\n(.*)\n```", TUTORIAL):
        words = [str(next(Path().glob(word))) if "*" in word else word for word in shlex.split(line)]
        assert main(words[1:]) == 0, line
    printed = capfd.readouterr().out
    assert all(word in printed for word in ("best", "laptop", "speech_seconds", "LSP, 16"))
    assert all(Path(name).stat().st_size for name in re.findall(r"paper/\w+\.\w+", TUTORIAL))
    summary, systems = pl.read_csv("runs/vq/summary.csv"), pl.read_csv("paper/systems.csv")
    for column in ("eer", "eer_low", "eer_high"):
        assert systems[column].to_list() == pytest.approx(summary[column].to_list())
    assert f"LSP, 4 & {100 * summary['eer'][0]:.2f}" in Path("paper/systems.tex").read_text()
