"""The shipped configs, and command lines that are refused."""

import dataclasses
import json

import msgspec
import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import get_class
from omegaconf import OmegaConf

from spkrec.cli import main
from spkrec.cli.composition import register_experiments
from spkrec.cli.overrides import check, plain, resolved
from spkrec.setups import CONFIGS, EXPERIMENTS, experiment_config, system_spec
from spkrec.training.settings import Data, prepare

EXPERIMENT_NAMES = sorted(path.stem for path in EXPERIMENTS.glob("*.yaml"))


def options(group):
    return sorted(path.stem for path in (CONFIGS / group).glob("[a-z]*.yaml"))


def composed(*overrides):
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return compose("config", list(overrides), return_hydra_config=True)


@pytest.fixture(scope="module", autouse=True)
def experiments():
    register_experiments(None)


@pytest.mark.parametrize("name", EXPERIMENT_NAMES)
def test_every_job_of_an_experiment_builds(name):
    plan = check([f"experiment={name}"], False, None)
    assert bool(plan.swept) == (plan.sweep_dir is not None)
    if plan.sweep_dir is None:
        assert experiment_config(name) == resolved(composed(f"experiment={name}"))


def default_of(field):
    return field.default_factory() if callable(field.default_factory) else field.default


def differences(spec):
    """The settings of a component's config that are not its class's defaults."""
    kind = get_class(spec["_target_"])
    defaults = {field.name: default_of(field) for field in dataclasses.fields(kind)}
    given = {key: value for key, value in spec.items() if "_target_" not in f"{key} {value}"}
    return {key: value for key, value in given.items() if json.dumps(value) != json.dumps(defaults[key])}


@pytest.mark.parametrize("group", ["model", "features"])
def test_yaml_defaults_are_the_classes_defaults(group):
    found = {}
    for name in options(group):
        config = composed(f"{group}={name}")[group]
        given = [key for key in config if not OmegaConf.is_missing(config, key)]
        found[name] = differences({key: plain(config[key]) for key in given})
    presets = {"energy": {"order": 1, "hop_seconds": 0.02, "energy": True, "silence_db": None}}  # of LPC
    assert found == {name: presets.get(name, {}) for name in options(group)}


def test_the_other_yaml_defaults_are_the_classes_defaults():
    config = resolved(composed())
    assert [differences(system_spec(config)[key]) for key in ("channel", "augment", "decision")] == [{}] * 3
    assert differences({"_target_": "spkrec.scoring.Normalized", **config["normalization"]}) == {
        "method": "none"
    }
    assert msgspec.convert(config["data"], Data) == Data()
    assert prepare(resolved(composed("data=librispeech", "trainer=ddp")))[0].hardware.ranks == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model.code=8", "no setting model.code; did you mean codes?"),
        ("sede=1", "did you mean seed?"),
        ("model=gmm model.codes=8", "no setting model.codes"),
        ("model=vqq", "gmm_ubm"),
        ("experiment=speakr", "ubm_baseline"),
        ("features=embedding", "features.network needs a value"),
        ("model.codes=0", "codes=0"),
        ("+model.kodes=8", "no setting 'kodes'"),
        ("features.window=hammming", "choose from"),
        ("data.test_fraction=1.5", "data.test_fraction"),
        ("+sede=1", "did you mean seed?"),
        ("+trainer.max_epoch=1", "did you mean max_epochs?"),
        ("trainer.max_epochs=0", "from 1 up"),
        ("+trainer.logger=false", "use the group logger="),
        ("+network._target_=torch.nn.Identity", "add steps=network"),
        ("+steps.mine._target_=torch.nn.Identity", "mine is no spkrec.steps.Step"),
        ("seed=-1", "seed"),
        ("seed=(", "seed=( cannot be read"),
        ("metric=acuracy", "no metric 'acuracy'"),
        ("augment.snr_db=10", "snr_db=10"),
        ("normalization.method=zt", "normalization.method"),
        ("model._target_=nowhere.Model", "cannot be imported"),
        ("model.codes=4,8", "add -m"),
        ("data.path=null data.trials=list.txt", "needs data.path"),
        ("trainer=ddp trainer.num_nodes=2", "must start 4 processes"),
        ("-m seed=0,1 data.path=absent.csv", "absent.csv"),
        ("-m model.codes=4,8,0", "codes=0"),
        ("-m model=vq,gmm model.codes=4,8", "no setting model.codes"),
        ("-m seed=range(20) features.order=range(30,42)", "order=41"),
        ("-m hydra/sweeper=optuna model.codes=4,8", "would minimise accuracy"),
        ("-m hydra/sweeper=optuna metric=eer model.tolerence=interval(0,1)", "did you mean tolerance?"),
        ("--config-dir absent", "not a folder"),
        ("-m --cfg job", "not allowed with"),
        ("--cfg job model=vqq", "gmm_ubm"),
        ("--resolve", "needs --cfg"),
        ("--seed 1", "no option --seed"),
        ("--run model.codes=0", "codes=0"),
        ("model.codes=2 ++model.codes=0", "codes=0"),
        ("model.codes=2 ++model.codes=4 model.codes=0", "codes=0"),
        ("-m features.filters=50,20 features.order=12,30", "filters=20"),  # only the last job is impossible
        ("-m model=gmm,gmm_ubm model.components=4", "put ++ before"),
        ("data.path=.\\voices\\", "data.path=.\\voices\\: there is no such file"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_any_work(run, tmp_path, words, cause):
    outcome = run(*words.split(), status=2)
    assert cause in outcome.err
    assert (len(outcome.err.splitlines()), outcome.out) == (1, "")
    assert not any(tmp_path.iterdir())


def test_help_and_the_config_are_printed_and_nothing_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", "--help"]) == 0
    text = capsys.readouterr().out
    assert all(name in text for name in (*EXPERIMENT_NAMES, *options("model"), "cache_dir"))
    assert main(["run", "experiment=ubm_baseline", "model.top=3", "--cfg", "job"]) == 0
    assert OmegaConf.create(capsys.readouterr().out).model.top == 3
    assert not any(tmp_path.iterdir())


OWN_CODE = """
from spkrec.batch import Scores
from spkrec.features import MFCC
from spkrec.models import Model


class Doubled(MFCC):
    def analyze(self, waveforms, counts):
        values, energies = super().analyze(waveforms, counts)
        return 2 * values, energies


class Centroid(Model):
    power: float = 2.0

    def enroll(self, data, driver=None):
        frames, lengths = self.pool(data)
        self.enrolled.append(means=frames.sum(1) / lengths[:, None])

    def score_pairs(self, batch, pairs):
        frames, lengths, _ = self.read(batch)
        means = frames.sum(1) / lengths[:, None]
        return Scores.of(-(means[pairs[:, 0]] - self.enrolled["means"][pairs[:, 1]]).norm(self.power, dim=1))
"""


def test_a_users_own_model_front_end_and_experiment(run, tmp_path):
    files = {
        "own_parts.py": OWN_CODE,
        "my configs/model/centroid.yaml": "_target_: own_parts.Centroid\npower: 2.0",
        "my configs/features/doubled.yaml": "defaults: [mfcc]\n_target_: own_parts.Doubled",
        "my configs/experiment/mine.yaml": "# @package _global_\n"
        + json.dumps({"defaults": [{"override /model": "centroid"}], "model": {"power": 1.0}}),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    once, twice = run("-m", "--config-dir", "my configs", "experiment=mine", "features=mfcc,doubled").jobs
    assert twice.record["config"]["model"] == {"_target_": "own_parts.Centroid", "power": 1.0}
    assert twice.scores["score"].to_list() == pytest.approx((2 * once.scores["score"]).to_list(), rel=1e-5)

    (tmp_path / "my configs/model/vq.yaml").write_text("codes: 2")
    assert "rename it" in run("--config-dir", "my configs", status=2).err


def test_hydras_own_help_is_there_though_jobs_do_not_read_it(capsys):
    assert main(["run", "--hydra-help"]) == 0
    assert "--multirun" in capsys.readouterr().out
