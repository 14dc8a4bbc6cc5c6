"""Networks trained by the real command."""

import math
import signal

import pytest
import torch

from spkrec.data import extraction, store
from spkrec.networks import CAMPlusPlus
from spkrec.recognizer.model_files import load_run
from spkrec.steps import classification, pretrained
from spkrec.steps.classification import Classification
from spkrec.training import checkpoints

TINY = (
    *("experiment=ecapa", "network.channels=16", "network.pooled=16", "network.size=16"),
    *("steps.network.batch_size=8", "steps.network.crop_seconds=0.3", "steps.network.epochs=3"),
    *("steps.network.time_mask=0.1", "steps.network.band_mask=0.1"),
)
OWN = """
from torch import nn


class Mean(nn.Linear):
    def __init__(self, inputs, size):
        super().__init__(inputs, size)

    def forward(self, frames, lengths):
        return super().forward(frames.sum(1) / lengths[:, None])
"""


def weights(job):
    return load_run(job.folder).system.steps["network"].embedder.state_dict()


def curve(job, name):
    return [event.value for event in job.events.Scalars(f"network_gradient/{name}")]


def test_each_epoch_draws_its_loss_and_the_eer_of_held_out_speakers(run, monkeypatch, calls):
    monkeypatch.setattr(classification, "VALIDATION_SHARE", 0.4)
    updates = calls(Classification, "loss")
    job = run(*TINY, "augment=training")
    losses, stage = curve(job, "loss"), updates[0][0]
    assert losses[-1] < losses[0] and len(curve(job, "validation_eer")) == 3
    assert len(stage.validation) == 2 * 4 and len(stage.people) == (6 - 2) * 3  # at three speeds


def test_neither_a_kill_nor_workers_that_read_from_disk_change_the_network(run, monkeypatch, calls):
    monkeypatch.setattr(extraction, "SHARD_SECONDS", 5)
    whole = run(*TINY, "cache_dir=whole", into="whole")
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(store, "RESIDENT_BYTES", 0)
    loss, updates = Classification.loss, []

    def killed_in_the_second_epoch(stage, batch):
        updates.append(len(stage.crops.loader()))
        if len(updates) == updates[0] + 2:
            signal.raise_signal(signal.SIGTERM)
        return loss(stage, batch)

    with monkeypatch.context() as patches:
        patches.setattr(Classification, "loss", killed_in_the_second_epoch)
        run(*TINY, status=128 + signal.SIGTERM)
    later = calls(Classification, "loss")
    resumed = run(*TINY, "steps.network.workers=2")
    assert len(later) == 2 * updates[0]
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    assert curve(resumed, "loss") == curve(whole, "loss")


def test_mixed_precision_trains_in_16_bits_and_keeps_32(run, monkeypatch):
    loss, kinds = Classification.loss, set()

    def watched(stage, batch):
        kinds.add(stage.network(*batch.streams["audio"][:2]).dtype)
        return loss(stage, batch)

    monkeypatch.setattr(Classification, "loss", watched)
    job = run(*TINY, "trainer.precision=bf16-mixed", "trainer.max_epochs=1")
    assert kinds == {torch.bfloat16} and math.isfinite(*curve(job, "loss"))
    assert weights(job)["embedding.1.weight"].dtype == torch.float32


def test_two_ranks_train_one_network(run):
    job = run(*TINY, "trainer=ddp", "steps.network.workers=1")
    losses = curve(job, "loss")
    assert losses[-1] < losses[0]
    # 6 speakers have 4 takes of about 3 crops each, and each rank takes half of the minibatches.
    assert 3 * 3 <= weights(job)["input_norm.num_batches_tracked"] <= 3 * 5


def test_a_users_module_trains_and_its_run_is_a_background(run, tmp_path, calls):
    (tmp_path / "own_network.py").write_text(OWN)
    own = (
        "steps=network",
        "+network._target_=own_network.Mean",
        "+network.size=5",
        "loss=softmax",
        "model=cosine",
    )
    job = run(*own, "steps.network.epochs=2", into="first")
    assert weights(job)["weight"].shape == (5, 12)
    updates = calls(Classification, "loss")
    again = run(*own, "steps.network.epochs=2", "background=first", "cache_dir=empty")
    assert not updates and again.scores["score"].equals(job.scores["score"])


@pytest.mark.parametrize(
    ("words", "named", "status"),
    [
        (("steps=network", "loss=margin"), "add network=", 2),
        (("steps=network", "network=xvector"), "add loss=", 2),
        ((*TINY, "+network.chanels=8"), "chanels", 2),
        ((*TINY, "network.stride=0"), "stride=0", 1),
        ((*TINY, "network.scale=5"), "scale=5", 1),
        ((*TINY, "steps.network.learning_rate=1e12"), "diverged", 1),
    ],
)
def test_mistakes_are_named(run, words, named, status):
    assert named in run(*words, status=status).err


def test_password_pretrained_enrols_the_voice_and_the_words(run, monkeypatch):
    network = CAMPlusPlus(80, planes=4, channels=8, growth=4, depths=[1]).eval()  # in the weights' place
    monkeypatch.setattr(pretrained, "_network", lambda *_: network)
    corpus = "data.path=null", "data.speakers=3", "data.background_speakers=3", "data.takes=4"
    job = run("experiment=password_pretrained", *corpus, "model.members.words.components=16")
    members = load_run(job.folder).system.model.members
    assert members["voice"].enrolled["directions"].shape == (3 * 3, 192) and members["words"].size == 3 * 3
    assert job.scores["score"].is_finite().all()
