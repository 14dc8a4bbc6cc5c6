import pytest
import soxr
import torch
from sounds import not_speech
from takes import speech

from spkrec.data import Channel
from spkrec.data.audio import read_audio
from spkrec.data.corpus import read_recordings
from spkrec.data.speech import why_not_speech

NOISY_TELEPHONE = Channel(sample_rate=8000, low_hz=300, high_hz=3400, snr_db=10)
TAKE = torch.from_numpy(speech(seconds=2))


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("snr_db", [None, 30, 20])
def test_noise_tones_and_hum_are_not_speech(rate, snr_db):
    sounds = not_speech(rate + (snr_db or 0), rate, snr_db)
    assert [name for name, sound in sounds if why_not_speech(sound, rate) is None] == []


@pytest.mark.parametrize(
    ("waveform", "cause"),
    [
        (torch.zeros(0), "shorter than"),
        (TAKE[8000:10400], "shorter than"),
        (torch.zeros(16000), "silent"),
        (torch.ones(16000), "silent"),
        (TAKE * torch.nan, "NaN"),
        (torch.nn.functional.pad(TAKE[8000:10000], (8000, 8000)), "less than 0.2 s"),
        (torch.eye(1, 16000)[0].roll(8000), "less than 0.2 s"),
    ],
    ids=range(7),
)
def test_too_little_sound(waveform, cause):
    assert cause in why_not_speech(waveform, 16000)


def test_voices_pass_also_by_telephone():
    for seed in range(20):
        take = speech(seed, seconds=1.5)
        narrow = torch.from_numpy(soxr.resample(take, 16000, 8000))
        assert why_not_speech(torch.from_numpy(take), 16000) is None
        assert why_not_speech(NOISY_TELEPHONE(narrow, 8000, seed), 8000) is None


@pytest.mark.parametrize("rate", [4000, 44100])
def test_any_rate(rate):
    assert why_not_speech(torch.from_numpy(soxr.resample(TAKE.numpy(), 16000, rate)), rate) is None


def test_quiet_speech_passes_beside_a_click_long_silence_or_loud_noise():
    click, silence = torch.eye(1, 800)[0].roll(400), torch.zeros(30 * 16000)
    for other in (click, silence, torch.cat([torch.randn(160_000) / 9, silence])):
        assert why_not_speech(torch.cat([other, TAKE / 100]), 16000) is None


def test_real_words_pass(corpora):
    words = [
        row for row in read_recordings(corpora / "arabic-commands/passwords.csv") if row.split == "enroll"
    ]
    passed = [why_not_speech(read_audio(word, 16000), 16000) is None for word in words]
    assert sum(passed) / len(passed) > 0.99
