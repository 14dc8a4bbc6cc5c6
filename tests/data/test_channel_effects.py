import numpy as np
import pytest
import scipy.signal
import torch

from spkrec.component import build
from spkrec.data import Channel
from spkrec.errors import InputError

TELEPHONE = Channel(sample_rate=8000, low_hz=300, high_hz=3400)


@pytest.mark.parametrize("length", [50, 1756, 200_001])
@pytest.mark.parametrize("band", [(300, 3400), (None, 3400), (300, None)])
def test_the_filter_equals_scipys(length, band, device):
    waveform = torch.randn(length, dtype=torch.float64)
    edges = [edge for edge in band if edge]
    taps = scipy.signal.firwin(
        293, edges, window=("kaiser", 5.65), pass_zero=not band[0], scale=False, fs=8000
    )
    result = Channel(sample_rate=8000, low_hz=band[0], high_hz=band[1])(waveform.to(device), 8000, 0)
    np.testing.assert_allclose(result.cpu(), scipy.signal.fftconvolve(waveform, taps, "same"), atol=1e-9)


@pytest.mark.parametrize(("hz", "gain"), [(100, 0), (240, 0), (360, 1), (3340, 1), (3460, 0)])
def test_the_telephone_band_passes_undelayed_and_the_rest_is_gone(hz, gain):
    tone = torch.sin(2 * torch.pi * hz * torch.arange(8000) / 8000)
    assert (TELEPHONE(tone, 8000, 0) - gain * tone)[200:-200].abs().max() < 3e-3


def test_noise_has_the_ratio_and_follows_only_its_seed():
    channel = Channel(sample_rate=8000, low_hz=300, high_hz=3400, snr_db=10)
    waveform = torch.randn(8000)
    state = torch.get_rng_state()
    clean, noisy = channel.without_noise()(waveform, 8000, 0), channel(waveform, 8000, 1 << 100)
    assert torch.equal(clean, TELEPHONE(waveform, 8000, 0))
    assert 20 * (clean.norm() / (noisy - clean).norm()).log10() == pytest.approx(10, abs=1e-3)
    assert torch.equal(noisy, channel(waveform, 8000, 1 << 100))
    assert not torch.equal(noisy, channel(waveform, 8000, 1))
    assert torch.equal(state, torch.get_rng_state())


def test_the_default_changes_nothing_and_channels_rebuild():
    waveform = torch.randn(100)
    assert torch.equal(Channel()(waveform, 16000, 0), waveform)
    assert TELEPHONE.spec()["_target_"] == "spkrec.data.Channel"
    assert build(TELEPHONE.spec()).fingerprint() == TELEPHONE.fingerprint()


@pytest.mark.parametrize("settings", [{"high_hz": 9000}, {"low_hz": 500, "high_hz": 400}, {"snr_db": np.nan}])
def test_impossible_channels(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Channel(**settings)
