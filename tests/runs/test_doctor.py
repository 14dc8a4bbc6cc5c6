import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pretended_cards import pretended_cards

from spkrec import kernels
from spkrec.cli import doctor, main
from spkrec.diagnosis.cases import KERNELS
from spkrec.diagnosis.children import Failure, in_child
from spkrec.kernels import verdicts

CARD = torch.device("cuda:0")


@pytest.fixture(autouse=True)
def own_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    verdicts.approved.cache_clear()
    yield
    verdicts.approved.cache_clear()


@pytest.fixture
def triton():
    return pytest.importorskip("triton")


def test_without_a_card_it_reports_the_installation(capsys, tmp_path):
    with pretended_cards(0):
        assert main(["doctor"]) == 0
        words = capsys.readouterr().out
        assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert f"torch {report['installation']['versions']['torch']}" in words and "card: none" in words
    assert report["installation"]["threads"] == torch.get_num_threads() and report["card"] is None
    assert not list(tmp_path.rglob("*.json"))


def test_only_kernels_that_agree_and_win_are_approved(triton):
    command = [sys.executable, Path(__file__).with_name("rigged_doctor.py")]
    child = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert child.returncode == 1, child.stderr
    card = json.loads(child.stdout)["card"]
    found = card["kernels"]
    assert (
        card["approved"] == json.loads(Path(card["verdict"]).read_text())["approved"] == ["cell_moments"]
    ), card
    assert found["chebyshev_roots"]["triton_seconds"] > found["chebyshev_roots"]["torch_seconds"] > 0
    assert "not close" in found["forward_lattice"]["failure"]
    assert found["moments"]["failure"] == "crashed with exit code -9"
    assert found["best_paths"]["failure"] == "no answer in 1 s"
    assert card["runs"]["torch forms"]["difference"] == 0 and card["runs"]["kernels"]["difference"] < 1e-4


@pytest.mark.parametrize(("error", "status"), [(1e-5, 0), (0.5, 1), (np.nan, 1)])
def test_kernels_that_change_a_whole_run_stay_off(triton, monkeypatch, capsys, error, status):
    def answer(function, *arguments, seconds):
        if function is doctor.try_kernel:
            return {"torch_seconds": 2.0, "triton_seconds": 1.0}
        return {"scores": {"model=vq": np.arange(3.0) + (0 if arguments[-1] == "torch" else error)}}

    monkeypatch.setattr(doctor, "in_child", answer)
    with pretended_cards():
        verdicts.approve(CARD, ["moments"])
        assert main(["doctor"]) == status
        assert verdicts.approved(CARD) == (set() if status else KERNELS.keys())
    assert ("differ from the CPU's" in capsys.readouterr().out) == bool(status)


def test_nothing_starts_once_the_time_is_spent():
    with pytest.raises(Failure, match="not tried"):
        in_child(print, seconds=0)


def test_the_whole_runs_call_every_kernel(calls):
    choices = calls(kernels, "_kernel_package")
    assert len(doctor.whole_runs(doctor.SETUPS, "cpu", "auto")["scores"]) == len(doctor.SETUPS)
    assert {name for name, _, _, has_triton in choices if has_triton} == KERNELS.keys()


def test_a_verdict_holds_for_its_kernels_card_and_versions_only(triton, monkeypatch):
    def launched(name, case=None):
        kernel, launches = KERNELS[name], []
        monkeypatch.setattr(kernel.kernel_module, "launch", lambda *_, **__: launches.append(name))
        arguments = kernel.arguments(case or kernel.awkward[-1])
        assert (
            kernel.primitive(*(x.to(CARD) if torch.is_tensor(x) else x for x in arguments))
            is not NotImplemented
        )
        return bool(launches)

    with pretended_cards():
        assert not launched("train_epoch")
        verdicts.approve(CARD, ["train_epoch"])
        assert launched("train_epoch") and not launched("moments")
        assert not launched("train_epoch", (1, [2, 200, 1], 4, 2, True))  # too wide for it
        with kernels.use("torch"):
            assert not launched("train_epoch")
        for change in [
            (torch.cuda, "get_device_name", lambda _: "Another card"),
            (torch, "__version__", "0"),
            (triton, "__version__", "0"),
            (verdicts, "file_digest", lambda _: "edited"),
        ]:
            with monkeypatch.context() as patch:
                patch.setattr(*change)
                verdicts.approved.cache_clear()
                assert not verdicts.approved(CARD)
        verdicts.path(CARD).write_text('{"approved": ["train_')
        verdicts.approved.cache_clear()
        assert not launched("train_epoch")
