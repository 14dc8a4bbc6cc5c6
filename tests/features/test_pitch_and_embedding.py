import pytest
import torch

from spkrec.features import MFCC, Embedding


def buzz(hertz, rate):
    harmonics = torch.arange(1, 3000 // hertz)[:, None]
    return ((2 * torch.pi * hertz * harmonics * torch.arange(rate) / rate).sin() / harmonics).sum(0)


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("hertz", [80, 120, 210, 400])
def test_pitch_is_found_and_noise_is_unvoiced(hertz, rate, device):
    waveforms = torch.stack([buzz(hertz, rate), torch.randn(rate)]).to(device)
    frames, _ = MFCC(sample_rate=rate, order=4, pitch=True).to(device)(waveforms)
    assert float(100 * frames[0, :, 4].median().exp2()) == pytest.approx(hertz, rel=0.02)
    assert frames[0, :, 5].median() > 2 * frames[1, :, 5].median()


def test_pitch_ignores_batch_mates_and_has_finite_gradients():
    front_end, waveforms = MFCC(pitch=True), torch.stack([buzz(150, 16000), torch.zeros(16000)])
    together, counts = front_end(waveforms.requires_grad_(), torch.tensor([5000, 16000]))
    alone, _ = front_end(waveforms[:1, :5000].detach())
    torch.testing.assert_close(together[:1, : counts[0]], alone, atol=0.02, rtol=0)
    together.sum().backward()
    assert waveforms.grad.isfinite().all()


class Loudness(torch.nn.Module):
    def forward(self, waveforms):
        return torch.stack([waveforms.std(1), waveforms.mean(1)], 1)


def test_an_embedding_network_never_sees_padding():
    waveforms = torch.randn(2, 1000)
    frames, counts = Embedding(network=Loudness())(waveforms, torch.tensor([400, 1000]))
    torch.testing.assert_close(frames[0], Loudness()(waveforms[:1, :400]))
    assert counts.tolist() == [1, 1]
