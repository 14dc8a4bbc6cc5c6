import functools

import pytest
import torch
from torch import nn

from spkrec.batch import Batch
from spkrec.component import build
from spkrec.errors import InputError
from spkrec.metrics import eer
from spkrec.networks import AdditiveMargin, CAMPlusPlus, XVector
from spkrec.steps import Network, Pretrained, pretrained


def voices(people, takes=4):
    """The voice is in 4 columns, and 4 others hold a channel that is three times as strong."""
    labels = torch.arange(people).repeat(takes)
    centres = torch.cat([torch.randn(people, 4)[labels], 3 * torch.randn(len(labels), 4)], 1)
    frames = centres[:, None] + 0.3 * torch.randn(len(labels), 10, 8)
    return Batch.of(frames, torch.full_like(labels, 10), labels)


def error_rate(batch):
    vectors, pairs = batch.streams["audio"].values.mean(1), torch.combinations(torch.arange(len(batch)))
    scores, same = torch.cosine_similarity(*vectors[pairs.T]), torch.eq(*batch.labels[pairs.T])
    return eer(scores[same], scores[~same])


def test_a_trained_network_tells_new_voices_apart_and_is_rebuilt_from_its_tensors():
    network = functools.partial(XVector, channels=32, pooled=32, size=8)
    step = Network(network=network, loss=AdditiveMargin, epochs=8, crop_seconds=0.1, learning_rate=0.02)
    step.fit([voices(100, takes=10)])
    strangers, rebuilt = voices(30), build(step.spec())
    rebuilt.load_state_dict(step.state_dict())
    with torch.no_grad():
        assert error_rate(strangers) > 0.35 and error_rate(step(strangers)) < 0.2
        torch.testing.assert_close(rebuilt(strangers).streams, step(strangers).streams)


class IgnoresLengths(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 3)

    def forward(self, frames, lengths):
        return super().forward(frames.mean(1))


def test_batch_mates_do_not_matter_even_to_a_network_that_ignores_lengths():
    step = Network(network=IgnoresLengths, loss=AdditiveMargin, epochs=1)
    step.fit([voices(4)])
    frames = torch.randn(2, 100, 8)
    frames[1, 20:] = 0
    batch = Batch.of(frames, torch.tensor([100, 20]))
    alone = step(batch.select(torch.tensor([1]))).streams["audio"].values
    torch.testing.assert_close(step(batch).streams["audio"].values[1:], alone)


@pytest.mark.parametrize(("frames_after", "lengths"), [(None, [1, 1, 0]), (1, [25, 11, 0])])
def test_pretrained_treats_each_recording_by_itself_and_holds_no_weights(monkeypatch, frames_after, lengths):
    network = CAMPlusPlus(80, planes=4, channels=8, growth=4, depths=[1, 1]).double().eval()
    monkeypatch.setattr(pretrained, "_network", lambda *_: network)
    step, frames = Pretrained(frames_after=frames_after).double(), torch.randn(3, 50, 80)
    together = step(Batch.of(frames, torch.tensor([50, 21, 0]))).streams["audio"]
    alone = step(Batch.of(frames[1:2, :21].double() + 5, torch.tensor([21]))).streams["audio"]
    assert together.lengths.tolist() == lengths and not step.state_dict()
    torch.testing.assert_close(together.select(torch.tensor([1])), alone)


def test_pretrained_refuses_other_features_and_other_weights():
    with pytest.raises(InputError, match="features=fbank"):
        Pretrained()(voices(2))
    with pytest.raises(InputError, match="sha256"):
        build(Pretrained().spec() | {"sha256": "0" * 64})
