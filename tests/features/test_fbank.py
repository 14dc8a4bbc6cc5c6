import pytest
import torch
from torchaudio.compliance import kaldi

from spkrec import kernels
from spkrec.component import build
from spkrec.errors import InputError
from spkrec.features import Fbank


def hum(samples):
    """Noise with an offset and a low tone, which Kaldi's centring of each frame affects most."""
    return 0.05 * torch.randn(samples) + 0.1 * torch.sin(torch.arange(samples) * 0.01) + 0.2


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    ("rate", "filters", "window", "theirs"),
    [(16000, 80, "povey", "povey"), (8000, 23, "hamming", "hamming"), (22050, 40, "hann", "hanning")],
)
def test_equals_kaldi(device, backend, rate, filters, window, theirs):
    waveform = torch.cat([hum(rate // 2), torch.zeros(rate // 10)])
    expected = kaldi.fbank(
        waveform[None].double(), sample_frequency=rate, num_mel_bins=filters, window_type=theirs
    )
    front_end = Fbank(sample_rate=rate, filters=filters, window=window, level_db=None, normalize="none")
    with kernels.use(backend):
        frames, _ = front_end.to(device)(waveform[None].to(device))
    torch.testing.assert_close(frames[0].cpu(), expected.float(), atol=5e-3, rtol=0)


def test_gain_does_not_matter():
    front_end, waveform = Fbank(normalize="none"), hum(8000)[None]
    torch.testing.assert_close(front_end(waveform * 1e-4)[0], front_end(waveform)[0], atol=5e-3, rtol=0)


def test_batch_mates_and_padding_do_not_matter(device):
    front_end, lengths = Fbank(energy=True, deltas=1).to(device), [240_000, 3000, 100]
    waveforms = torch.full((3, lengths[0]), torch.nan, device=device)
    for row, length in enumerate(lengths):
        waveforms[row, :length] = hum(length)
    frames, counts = front_end(waveforms, torch.tensor(lengths))
    assert counts.tolist() == [1498, 17, 0]
    torch.testing.assert_close(frames[1, :17], front_end(waveforms[1:2, :3000])[0][0], atol=1e-3, rtol=0)
    assert not frames[1, 17:].any() and not frames[2].any()


def test_gradients_are_right_and_finite_in_silence():
    front_end = Fbank(sample_rate=4000, filters=4)
    assert torch.autograd.gradcheck(lambda x: front_end(x)[0], hum(200)[None].double().requires_grad_())
    silence = torch.zeros(1, 400, requires_grad=True)
    front_end(silence)[0].square().sum().backward()
    assert silence.grad.isfinite().all()


def test_settings_rebuild_it_and_impossible_ones_are_named():
    assert build(Fbank(filters=30).spec()).filters == 30
    with pytest.raises(InputError, match="filters=200"):
        Fbank(filters=200)
    with pytest.raises(InputError, match="high_hz"):
        Fbank(high_hz=9000)
