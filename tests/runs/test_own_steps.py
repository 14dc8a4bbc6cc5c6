"""Steps and models as a newcomer writes them: with any random generator, and with a loader of their own."""

import sys

import polars as pl
import pytest

from spkrec.component import Component

OWN_STEPS = """
import random

import lightning, numpy, torch
from torch import nn
from torch.utils.data import DataLoader

from spkrec.models import Cosine
from spkrec.steps import Step

DRAWS = {"torch": lambda: float(torch.rand(())), "numpy": numpy.random.rand, "python": random.random}


class Scale(Step):
    generator: str

    def fit(self, data, driver=None):
        self.background.set(scale=torch.tensor([DRAWS[self.generator]() for _ in range(12)]))

    def transform(self, stream):
        return stream.with_values(stream.values * self.background["scale"])


class Jittered(Cosine):
    def enroll(self, data, driver=None):
        super().enroll(data)
        self.enrolled.set(directions=self.enrolled["directions"] + torch.rand(12))


class Centring(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(12))

    def training_step(self, frames):
        loss = (frames - self.centre).square().mean()
        self.log("mine", loss, on_step=False, on_epoch=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1.0)


class Centre(Step):
    def fit(self, data, driver):
        module = Centring()
        driver(module, DataLoader(self.read(data[0]).values[:, 0] + 100, batch_size=8))
        self.background.set(centre=module.centre)

    def transform(self, stream):
        return stream.with_values(stream.values - self.background["centre"])
"""


@pytest.fixture(autouse=True)
def own_steps(tmp_path, monkeypatch):
    (tmp_path / "own_steps.py").write_text(OWN_STEPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Component, "registry", dict(Component.registry))
    yield
    sys.modules.pop("own_steps", None)


@pytest.mark.parametrize("generator", ["torch", "numpy", "python"])
def test_the_seed_decides_what_is_drawn_whatever_the_cache_holds(run, generator):
    step = "+steps.scale._target_=own_steps.Scale", f"+steps.scale.generator={generator}"
    words = *step, "model=cosine", "model._target_=own_steps.Jittered"
    first, cached = run(*words, into="first"), run(*words, into="cached")
    assert "reused from the cache" in cached.out and cached.scores.equals(first.scores)
    assert run(*words, "cache_dir=empty", into="fresh").scores.equals(first.scores)
    assert "reused from the cache" not in run(*words, "seed=1", into="other").out


@pytest.mark.filterwarnings("error:Experiment logs directory")
def test_the_csv_logger_does_not_threaten_to_delete_the_folder(run):
    job = run("model=cosine", "logger=csv")
    assert pl.read_csv(job.folder / "metrics.csv")["eer"].to_list() == [pytest.approx(job.metrics["eer"])]


def test_a_lightning_module_trains_on_a_data_loader_and_an_idle_callback_is_pointed_out(run):
    words = "+steps.centre._target_=own_steps.Centre", "model=cosine", "logger=csv", "trainer.max_epochs=3"
    job = run(*words, "callbacks=early_stopping", "callbacks.early_stopping.monitor=mine")
    losses = pl.read_csv(job.folder / "metrics.csv")["mine"].drop_nulls()
    assert len(losses) == 3 and losses[2] < losses[0] / 2 and not job.metrics["notes"]

    mistyped = run(
        "model.codes=2", "callbacks=early_stopping", "callbacks.early_stopping.monitor=vq/distortion"
    )
    assert "monitors vq/distortion, which no stage drew" in mistyped.out and "lbg/distortion" in mistyped.out
