"""A command line means what it means to any Hydra program."""

import errno
import sys
import tempfile

import hydra
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from spkrec.cli import overrides
from spkrec.cli import run as run_module
from spkrec.cli.composition import register_experiments
from spkrec.cli.overrides import check, quote_path
from spkrec.errors import InputError
from spkrec.setups import CONFIGS


def test_the_last_override_of_a_key_wins(run):
    assert run("model.codes=0", "++model.codes=4").record["config"]["model"]["codes"] == 4
    jobs = run("++model.codes=0", "-m", "model.codes=2,4", into="sweep").jobs
    assert [job.record["config"]["model"]["codes"] for job in jobs] == [2, 4]


@pytest.mark.parametrize(
    "line",
    [
        "model.codes=2 ++model.codes=4 model.codes=8",
        "-m model.codes=2 ++model.codes=4 model.codes=8",
        "-m model.codes=2,8 model={codes:4} features=lsp,mfcc",
        "-m model={codes:4} model.codes=2,8 model=vq",
        "-m seed=1,2 model.codes=${seed},5 cache_dir=${hydra:job.name}",
        "-m +features@streams.more=glob(l*cc) augment.snr_db=[],[5]",
        "-m experiment=codebook_size,ubm_size",
        "experiment=codebook_size features=lsp model.codes=2,4",
    ],
)
def test_the_check_sees_the_configs_that_a_plain_hydra_program_gets(line, tmp_path, monkeypatch, calls):
    monkeypatch.chdir(tmp_path)
    register_experiments(None)
    expected, prepared = [], calls(overrides, "prepare")

    @hydra.main(str(CONFIGS), "config", version_base="1.3")
    def program(config):
        expected.append(OmegaConf.to_container(config, resolve=True))

    monkeypatch.setattr(sys, "argv", ["program", *line.split()])
    program()
    check(line.removeprefix("-m ").split(), line.startswith("-m"), None)
    assert [config for (config,) in prepared] == expected


@pytest.mark.parametrize(
    "key", ["data.path", "++data.path", "data.background", "cache_dir", "channel.noise", "augment.rooms"]
)
@pytest.mark.parametrize("path", [".\\voices\\", "C:\\l'été\\'a'\\\\", "a=b (1)", "${oc.env:HOME,.}/é"])
def test_a_path_needs_no_quoting(key, path):
    assert OverridesParser.create().parse_override(quote_path(f"{key}={path}")).value() == path


def test_a_refusal_of_the_settings_is_one_line(run, tmp_path, monkeypatch):
    def refuse(config):
        raise InputError(f"there is no setting sede={config['sede']}")

    monkeypatch.setattr(overrides, "prepare", refuse)
    assert run("-m", "+sede=1,2", status=2).err == "error: there is no setting sede=1\n"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "key"), [((), "hydra.run.dir"), (("-m", "seed=0,1"), "hydra.sweep.dir"), ((), "cache_dir")]
)
def test_a_read_only_working_folder_is_refused_in_one_line(run, tmp_path, monkeypatch, words, key):
    """Permissions do not hold for root, so the file system's answer is imitated."""
    create, elsewhere = tempfile.TemporaryFile, tmp_path / "elsewhere"
    elsewhere.mkdir()

    def read_only(dir):
        if dir == tmp_path:
            raise OSError(errno.EROFS, "Read-only file system")
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)
    cache = "here" if key == "cache_dir" else elsewhere
    error = run(*words, f"cache_dir={cache}", status=2).err
    assert (
        error == f"error: {tmp_path} cannot be written (Read-only file system): set {key} to another folder\n"
    )


def test_an_output_folder_that_is_a_file_is_refused_in_one_line(run, tmp_path):
    (tmp_path / "out").write_text("mine")
    assert len(run(status=2).err.splitlines()) == 1


def test_a_closed_pipe_loses_no_job(run, monkeypatch):
    def closed(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr(run_module, "_show", closed)
    sweep = run("-m", "model.codes=2,4")
    assert ([job.record["status"] for job in sweep.jobs], sweep.err) == (["finished"] * 2, "")


def test_a_primary_config_may_lie_in_the_config_dir(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/study.yaml").write_text("defaults: [config, _self_]\nmodel: {codes: 2}\n")
    assert run("--config-dir", "mine", "--config-name", "study").record["config"]["model"]["codes"] == 2
