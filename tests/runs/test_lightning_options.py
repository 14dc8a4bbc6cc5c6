"""Loggers, callbacks, optimisers, the Trainer's arguments, and users' own networks."""

import signal
import sys

import polars as pl
import pytest

from spkrec import Recognizer
from spkrec.component import Component
from spkrec.recognizer.model_files import load_run
from spkrec.training import checkpoints, trainer

UBM = "model=gmm_ubm", "model.components=8", "model.iterations=6"
PROJECTED = "model=projected", "model.components=2", "model.model.components=2", "model.batch_size=8"

OWN_PARTS = """
import signal

import lightning, torch
from torch import nn

from spkrec.batch import Scores
from spkrec.functional.padding import masked_mean
from spkrec.models import Model

seen = []


class Watcher(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        seen.append((trainer.global_step, dict(trainer.callback_metrics)))


class Embedder(lightning.LightningModule):
    dying_epoch = None

    def __init__(self, inputs, size=8):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, size))
        self.head = nn.Linear(size, 6)

    def forward(self, frames, lengths):
        return self.layers(masked_mean(frames, lengths))

    def training_step(self, batch):
        if self.current_epoch == self.dying_epoch:
            signal.raise_signal(signal.SIGTERM)
        frames, lengths, _ = batch.streams["audio"]
        loss = nn.functional.cross_entropy(self.head(self(frames, lengths)), batch.labels)
        self.log("mine/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch))
        seen.append(self.current_epoch)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


class Noisy(Model):
    def setup(self):
        super().setup()
        self.network = nn.Sequential(nn.Linear(12, 16), nn.BatchNorm1d(16), nn.Dropout(0.5), nn.Linear(16, 6))

    def vectors(self, batch):
        frames, lengths, _ = self.read(batch)
        return self.network(masked_mean(frames, lengths))

    def fit_background(self, data, driver=None):
        optimizer = torch.optim.Adam(self.network.parameters(), 0.05)
        for batch in 5 * list(data):
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.vectors(batch), batch.labels).backward()
            optimizer.step()

    def enroll(self, data, driver=None):
        vectors, labels = (torch.cat(parts) for parts in zip(*((self.vectors(b), b.labels) for b in data)))
        self.enrolled.append(sums=vectors.new_zeros(int(labels.max()) + 1, 6).index_add(0, labels, vectors))

    def score_pairs(self, batch, pairs):
        tests, entries = self.vectors(batch)[pairs[:, 0]], self.enrolled["sums"][pairs[:, 1]]
        return Scores.of(torch.cosine_similarity(tests, entries))
"""
EMBEDDER = (
    "steps=network",
    "+network._target_=lit_parts.Embedder",
    "model=cosine",
    "steps.network.batch_size=8",
)


@pytest.fixture
def parts(tmp_path, monkeypatch):
    (tmp_path / "lit_parts.py").write_text(OWN_PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Component, "registry", dict(Component.registry))
    yield __import__("lit_parts")
    del sys.modules["lit_parts"]


def curve(job, tag):
    return [event.value for event in job.events.Scalars(tag)]


def test_the_csv_logger_gets_the_curves_and_the_results(run):
    both = run(*UBM, "logger=[csv,tensorboard]")
    table = pl.read_csv(both.folder / "metrics.csv")
    logged = table["background_em/log_likelihood"].drop_nulls().to_list()
    assert logged == pytest.approx(curve(both, "background_em/log_likelihood")) and len(logged) > 6
    assert table["eer"].drop_nulls().to_list() == [pytest.approx(both.metrics["eer"])]
    assert not list(run(*UBM, "logger=csv", into="alone").folder.glob("*.curves"))


def test_callbacks_see_every_pass_and_max_epochs_caps_those_at_full_size(run, parts):
    job = run(*UBM, "trainer.max_epochs=2", "+callbacks.watch._target_=lit_parts.Watcher")
    assert curve(job, "background_em/components") == [1] + [2] * 4 + [4] * 4 + [8] * 2
    assert [step for step, _ in parts.seen] == list(range(1, 13))
    assert "background_em/log_likelihood" in parts.seen[-1][1]
    shorter = run(*UBM, "model.iterations=2", into="shorter")
    assert shorter.scores.equals(job.scores)


def test_passes_give_the_same_scores_and_curves_with_and_without_a_trainer(run, parts, calls):
    fits = calls(trainer.Trainer, "fit")
    plain = run(*UBM, into="plain")
    assert not fits
    watched = run(*UBM, "+callbacks.watch._target_=lit_parts.Watcher")
    assert fits and watched.scores.equals(plain.scores)
    assert curve(watched, "background_em/log_likelihood") == curve(plain, "background_em/log_likelihood")


def test_a_mixture_that_is_stopped_before_it_has_grown_is_an_error(run):
    assert "before it had grown" in run(*UBM, "+trainer.max_steps=3", status=1).err


def test_a_callback_stops_only_the_stage_whose_curve_it_monitors(run):
    stopping = "callbacks=early_stopping", "callbacks.early_stopping.monitor=projection_gradient/loss"
    job = run(
        *PROJECTED, *stopping, "callbacks.early_stopping.patience=1", "+callbacks.early_stopping.min_delta=99"
    )
    assert len(curve(job, "projection_gradient/loss")) == 2
    assert curve(job, "background_em/components")[-1] == 2


def test_a_gradient_stage_takes_the_optimizer_scheduler_and_epochs(run, parts):
    chosen = (
        "optimizer=sgd",
        "optimizer.lr=0.5",
        "scheduler=step",
        "scheduler.step_size=1",
        "trainer.max_epochs=3",
    )
    watching = "callbacks=learning_rate", "+callbacks.watch._target_=lit_parts.Watcher"
    job = run(*PROJECTED, *chosen, *watching)
    assert len(curve(job, "projection_gradient/loss")) == 3
    assert curve(job, "lr-SGD") == [0.5, 0.25, 0.125]
    again = run(*PROJECTED, *chosen[1:], *watching, "optimizer=adam", into="adam")
    assert again.metrics["training"][0].endswith("projection, model") and not again.scores.equals(job.scores)


def test_the_perceptrons_take_an_optimizer_and_adam_is_their_own(run):
    own, adam, frozen = (
        run("model=mlp", "trainer.max_epochs=3", *words, into=f"out{len(words)}{words[-1][-1]}")
        for words in (
            ["seed=0"],
            ["optimizer=adam", "optimizer.lr=0.01"],
            ["optimizer=sgd", "optimizer.lr=0"],
        )
    )
    tag = "backpropagation/held_out_loss"
    assert curve(adam, tag) == pytest.approx(curve(own, tag), rel=1e-3) and len(curve(own, tag)) == 3
    assert len(set(curve(frozen, tag))) == 1
    assert "had no effect" in run("optimizer=sgd", into="vq").out


def test_a_users_lightning_module_trains_is_killed_resumes_and_is_loaded(run, parts, manifest, monkeypatch):
    whole = run(*EMBEDDER, "trainer.max_epochs=6", "cache_dir=whole", into="whole")
    assert curve(whole, "mine/loss")[-1] < curve(whole, "mine/loss")[0] / 2
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(parts.Embedder, "dying_epoch", 3)
    assert len(curve(run(*EMBEDDER, "trainer.max_epochs=6", status=128 + signal.SIGTERM), "mine/loss")) >= 3
    parts.Embedder.dying_epoch = None
    parts.seen.clear()
    resumed = run(*EMBEDDER, "trainer.max_epochs=6")
    assert 3 <= min(parts.seen) <= 4 and len(curve(resumed, "mine/loss")) == 6
    assert_scores_as_in_its_run(resumed, manifest)


def assert_scores_as_in_its_run(job, manifest):
    recognizer, rows = Recognizer(load_run(job.folder)), job.scores.filter(speaker="voice01")
    alone = [recognizer.verify(manifest.folder / path, "voice01").score for path in 2 * list(rows["path"])]
    assert alone == pytest.approx(2 * rows["score"].to_list(), abs=1e-4)


def test_a_users_model_with_dropout_trains_by_gradient_and_scores_in_eval_mode(run, parts, manifest):
    own = "model=cosine", "model._target_=lit_parts.Noisy"
    job = run(*own, "normalization.method=s", "normalization.min_cohort=4")
    assert load_run(job.folder).system.model.model.network[1].num_batches_tracked == 5
    assert_scores_as_in_its_run(job, manifest)
    given = run(
        *own, "normalization.method=s", "normalization.min_cohort=4", "background=out", "seed=1", into="given"
    )
    assert given.scores.equals(job.scores)
