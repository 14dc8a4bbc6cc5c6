import os
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch

from spkrec.component import build
from spkrec.data import Augmentation, Channel, Recording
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


@pytest.mark.parametrize(
    "settings",
    [
        {"high_hz": 9000},
        {"low_hz": 500, "high_hz": 400},
        {"snr_db": np.nan},
        {"noise": "no_ratio"},
        {"rooms": "missing"},
    ],
)
def test_impossible_channels(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Channel(**settings)


def write_folder(folder, sounds, rate=8000):
    folder.mkdir()
    for number, samples in enumerate(sounds):
        soundfile.write(folder / f"{number}.wav", samples, rate, subtype="FLOAT")
    return str(folder)


def tone(hz, seconds, rate=8000):
    return torch.sin(
        2 * torch.pi * hz * torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    ).float()


def peak_hz(waveform, rate=8000):
    return int(torch.fft.rfft(waveform).abs().argmax()) * rate / len(waveform)


def snr_db(clean, noisy):
    return float(20 * (clean.norm() / (noisy - clean).norm()).log10())


@pytest.mark.parametrize("seconds", [0.05, 23.0])
def test_real_noise_is_resampled_looped_and_heard_through_the_band(tmp_path, seconds):
    noises = [tone(hz, seconds, 22050) + 5 * tone(60, seconds, 22050) for hz in (1000, 2000)]
    folder = write_folder(tmp_path / "noise", noises, 22050)
    channel, waveform, heard = replace(TELEPHONE, snr_db=10, noise=folder), torch.randn(96000), set()
    clean = TELEPHONE(waveform, 8000, 0)
    for seed in range(8):
        noisy = channel(waveform, 8000, seed)
        assert snr_db(clean, noisy) == pytest.approx(10, abs=1e-3)
        seconds_of_noise = (noisy - clean).view(12, -1).std(1)
        assert seconds_of_noise.min() > 0.9 * seconds_of_noise.max()
        heard.add(round(peak_hz(noisy - clean), -1))
    assert heard == {1000, 2000}


def test_silent_stretches_of_noise_are_passed_over_and_the_ratio_may_be_drawn(tmp_path):
    folder = write_folder(tmp_path / "noise", [torch.cat([torch.randn(8000), torch.zeros(8000)])])
    channel, waveform = Channel(snr_db=10, snr_spread_db=5, noise=folder), torch.randn(800)
    ratios = [snr_db(waveform, channel(waveform, 8000, seed)) for seed in range(50)]
    assert 5 <= min(ratios) < 7 and 13 < max(ratios) <= 15


@pytest.mark.parametrize("length", [100, 30_000])
def test_a_room_is_scipys_convolution_undelayed_and_equally_loud(tmp_path, length):
    response = 0.1 * torch.randn(500, 2)  # only its first microphone counts
    response[40, 0] = 1
    waveform = torch.randn(length, dtype=torch.float64)
    result = Channel(rooms=write_folder(tmp_path / "rooms", [response]))(waveform, 8000, 0)
    expected = torch.from_numpy(scipy.signal.convolve(waveform, response[:, 0])[40 : 40 + length])
    torch.testing.assert_close(result, expected * waveform.norm() / expected.norm(), atol=1e-5, rtol=0)


def test_a_click_at_another_rate_is_no_room_at_all(tmp_path):
    channel = Channel(rooms=write_folder(tmp_path / "rooms", [torch.eye(10)[0]], 44100))
    assert snr_db(tone(1000, 1), channel(tone(1000, 1), 8000, 0)) > 40


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_speed_scales_pitch_and_length(speed):
    result = Channel(speed=speed)(tone(1000, 1), 8000, 0)
    assert len(result) == round(8000 / speed) and peak_hz(result) == pytest.approx(1000 * speed, abs=1)


def test_a_folder_is_known_by_its_content_alone(tmp_path, monkeypatch):
    sounds, waveform = list(torch.randn(3, 900)), torch.randn(800)
    first, renamed, other = (
        Channel(snr_db=10, noise=write_folder(tmp_path / name, files))
        for name, files in {"first": sounds, "renamed": sounds[::-1], "other": sounds[:2]}.items()
    )
    assert first.key() == renamed.key() != other.key() and "first" not in repr(first.spec())
    assert all(torch.equal(first(waveform, 8000, seed), renamed(waveform, 8000, seed)) for seed in range(5))
    monkeypatch.setenv("SPKREC_SOUNDS", str(tmp_path / "other"))
    with pytest.raises(InputError, match="SPKREC_SOUNDS"):
        build(first.spec())(waveform, 8000, 0)
    monkeypatch.setenv("SPKREC_SOUNDS", f"{tmp_path / 'other'}{os.pathsep}{tmp_path / 'renamed'}")
    assert torch.equal(build(first.spec())(waveform, 8000, 0), first(waveform, 8000, 0))


@pytest.mark.parametrize(
    ("setting", "sounds", "rate", "cause"),
    [
        ("noise", [], 8000, "no audio files"),
        ("noise", [np.zeros(900)], 8000, "silent"),
        ("noise", [np.full(900, np.nan)], 8000, "NaN"),
        ("rooms", [np.zeros(900)], 8000, "silent"),
        ("rooms", [np.ones(900)], 4000, "would cut the band"),
    ],
)
def test_unusable_folders(tmp_path, setting, sounds, rate, cause):
    with pytest.raises(InputError, match=cause):
        Channel(snr_db=10, **{setting: write_folder(tmp_path / "bad", sounds, rate)})(
            torch.randn(800), 8000, 0
        )


def test_speed_copies_are_new_speakers_of_the_background_only(tmp_path):
    rows = [
        Recording(tmp_path, "take", name, split=split)
        for name, split in [("a", "enroll"), ("b", "background")]
    ]

    def copies(**settings):
        found = Augmentation(snr_db=[10], speeds=[0.9, 1.0], **settings).copies(rows, Channel())
        return [(place, row.identity, row.channel.speed) for place, row in found]

    assert copies() == [(0, "a", 1), (1, "b", 1), (1, "b#speed0.9", 0.9)]
    assert copies(enrolment=False) == copies()[1:]
