import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from spkrec.networks import ECAPA, AdditiveMargin, CAMPlusPlus, Softmax, XVector, batching, embed
from spkrec.networks.campplus import PlaneLayer, Segments
from spkrec.networks.ecapa import AttentivePooling
from spkrec.networks.layers import Padding, TimeConvolution

SMALL = {
    "xvector": lambda: XVector(inputs=12, channels=16, pooled=24, size=8),
    "strided xvector": lambda: XVector(inputs=12, channels=16, pooled=24, size=8, stride=3),
    "ecapa": lambda: ECAPA(inputs=12, channels=16, pooled=24, size=8, scale=4, bottleneck=8, stride=2),
    "campplus": lambda: CAMPlusPlus(inputs=12, size=8, planes=4, channels=16, growth=4, depths=[2, 2]),
}
every_network = pytest.mark.parametrize("name", SMALL)


def used(module):
    """In eval mode, with normalisations that move zeros as trained ones do."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.2, 1)
            if layer.affine:
                layer.bias.data.normal_(0, 0.3)
    return module.eval()


@every_network
@torch.no_grad()
def test_padding_and_batch_mates_do_not_matter(device, name):
    network = used(SMALL[name]()).to(device, torch.float64)
    lengths = torch.tensor([450, 201, 37, 2, 1, 0], device=device)
    frames = 30 * torch.randn(6, 460, 12, device=device, dtype=torch.float64)  # so that few units are dead
    frames[torch.arange(460, device=device) >= lengths[:, None]] = torch.nan
    alone = torch.cat([network(frames[[row], : lengths[row]], lengths[[row]]) for row in range(5)])
    for together in network(frames, lengths), embed(network, frames, lengths):
        torch.testing.assert_close(together[:5], alone, atol=1e-6, rtol=0)
        assert together[5].isfinite().all()
    assert torch.pdist(alone).min() > 1e-4


@torch.no_grad()
def test_a_very_long_recording_gets_the_mean_of_its_parts(monkeypatch):
    monkeypatch.setattr(batching, "LONGEST", 50)
    network, frames = used(SMALL["xvector"]()), torch.randn(3, 120, 12)
    parts = network(frames[0].view(3, 40, 12), torch.tensor([40, 40, 40]))
    embeddings = embed(network, frames, torch.tensor([120, 30, 0]))
    torch.testing.assert_close(embeddings[0], parts.mean(0), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        embeddings[1:2], network(frames[1:2], torch.tensor([30])), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("xvector", Softmax), ("ecapa", AdditiveMargin), ("campplus", AdditiveMargin)]
)
def test_training_tells_unseen_recordings_apart(name, kind):
    voices, labels, lengths = 2 * torch.randn(4, 1, 12), torch.arange(16) % 4, torch.full((16,), 20)
    network, loss = SMALL[name](), kind(size=8, classes=4)
    parameters = [*network.parameters(), *loss.parameters()]
    optimizer, losses = torch.optim.Adam(parameters, 0.01), []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append(loss(network(voices[labels] + torch.randn(16, 20, 12), lengths), labels))
        losses[-1].backward()
        optimizer.step()
    assert all(parameter.grad is not None for parameter in parameters)  # DDP needs this
    unseen = loss.eval()(network.eval()(voices[labels] + torch.randn(16, 20, 12), lengths), labels)
    assert unseen < losses[0] / 4


@every_network
def test_gradients_are_finite_in_mixed_precision_and_on_constant_input(name):
    network, loss = SMALL[name](), AdditiveMargin(size=8, classes=3)
    frames = torch.cat([torch.zeros(1, 20, 12), torch.randn(2, 20, 12)])
    with torch.autocast("cpu", torch.bfloat16):
        value = loss(network(frames, torch.tensor([20, 20, 1])), torch.arange(3))
    value.backward()
    assert value.dtype == torch.float32
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(("width", "dilation", "stride"), [(1, 1, 1), (3, 2, 1), (5, 1, 2)])
def test_time_convolution_is_conv1d(width, dilation, stride):
    layer, frames = TimeConvolution(6, 4, width, dilation, stride), torch.randn(2, 31, 6)
    torch.testing.assert_close(layer(frames), nn.Conv1d.forward(layer, frames.mT).mT)


def test_folding_the_normalisation_changes_nothing():
    layer, image = used(PlaneLayer(3, 4, stride=2)), torch.randn(2, 3, 9, 20)
    expected = layer.norm(layer.convolution(image))
    torch.testing.assert_close(layer(image, Padding(torch.tensor([20, 20]), 20)), expected)


def test_a_context_is_the_segments_mean_plus_the_recordings():
    frames = torch.randn(230, 3)
    contexts = Segments(Padding(torch.tensor([230]), 320)).contexts(F.pad(frames, (0, 0, 0, 90))[None])
    expected = torch.stack([segment.mean(0) + frames.mean(0) for segment in frames.split(100)])
    torch.testing.assert_close(contexts[0, :3], expected)


def test_attention_equals_the_papers_with_statistics_appended_to_each_frame():
    pooling, frames = used(AttentivePooling(6, 4)), torch.randn(30, 6)
    statistics = torch.cat([frames.mean(0), frames.std(0, correction=0)]).expand(30, -1)
    weight = torch.cat([pooling.local.weight[..., 0], pooling.context.weight], 1)
    hidden = F.linear(torch.cat([frames, statistics], 1), weight, pooling.local.bias)
    attention = pooling.scores(hidden[None])[0].softmax(0)
    mean = (attention * frames).sum(0)
    expected = torch.cat([mean, ((attention * frames**2).sum(0) - mean**2).sqrt()])
    torch.testing.assert_close(pooling(frames[None], Padding(torch.tensor([30]), 30))[0], expected)


@pytest.mark.parametrize(
    ("make", "millions"),
    [(lambda: ECAPA(80), 6.2), (lambda: ECAPA(80, 1024), 14.7), (lambda: CAMPlusPlus(80, 512), 7.2)],
)
def test_published_sizes_have_the_papers_numbers_of_weights(make, millions):
    with torch.device("meta"):
        assert round(sum(parameter.numel() for parameter in make().parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize(("angular", "own"), [(True, math.cos(0.5 + 0.3)), (False, math.cos(0.5) - 0.3)])
def test_margins_follow_their_formulas(angular, own):
    loss = AdditiveMargin(size=2, classes=2, margin=0.3, scale=5, angular=angular)
    loss.centres.data = 3 * torch.eye(2)
    value = loss(7 * torch.tensor([[math.cos(0.5), math.sin(0.5)]]), torch.tensor([0]))
    assert value.item() == pytest.approx(math.log1p(math.exp(5 * (math.sin(0.5) - own))), rel=1e-4)


def test_the_angular_margin_never_rewards_a_wider_angle():
    loss, angles = AdditiveMargin(size=3, classes=2, margin=0.5, scale=1), torch.linspace(0, math.pi, 40)
    loss.centres.data = torch.tensor([[1.0, 0, 0], [0, 0, 1]])
    embeddings = torch.stack([angles.cos(), angles.sin(), torch.zeros(40)], 1)
    assert (torch.stack([loss(row[None], torch.tensor([0])) for row in embeddings]).diff() > 0).all()
