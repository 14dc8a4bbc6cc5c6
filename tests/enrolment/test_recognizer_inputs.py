"""What a Recognizer makes of ordinary, odd and worthless recordings."""

import copy

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch
from small_systems import same_tensors, small, takes_of, voices

from spkrec import InputError, Recognizer

RATE = 16000


@pytest.fixture
def samples(genuine):
    return soundfile.read(genuine, dtype="float32")[0]


def write_m4a(path, samples):
    with av.open(path, "w") as container:
        stream = container.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode()])


def test_every_form_of_a_take_gives_the_same_speaker(recognizer, speech, tmp_path):
    samples = soundfile.read(takes_of(speech, "test")["voice01"][0], dtype="float32")[0]
    click = 0.05 * samples
    click[8000:8010] = 1
    for name, (sound, rate, *options) in {
        "8bit.wav": (0.9 * samples / abs(samples).max(), RATE, "PCM_U8"),
        "24bit.WAV": (samples, RATE, "PCM_24"),
        "float.wav": (samples, RATE, "FLOAT"),
        "mulaw.wav": (samples, RATE, "ULAW"),
        "take.mp3": (samples, RATE),
        "take.ogg": (samples, RATE),
        "take.sph": (samples, RATE, "PCM_16", None, "NIST"),
        "stereo.wav": (np.stack([samples, samples], 1), RATE),
        "dead channel.wav": (np.stack([0 * samples, samples], 1), RATE),
        "44k.flac": (soxr.resample(samples, RATE, 44100), 44100),
        "48k.wav": (soxr.resample(samples, RATE, 48000), 48000),
        "quiet.wav": (0.1 * samples, RATE),
        "click.wav": (click, RATE),
        "long silence.wav": (np.pad(samples, 10 * RATE), RATE),
    }.items():
        soundfile.write(tmp_path / name, sound, rate, *options)
    write_m4a(tmp_path / "take.m4a", samples)
    matches = recognizer.identify(sorted(tmp_path.iterdir()), closed_set=True)
    assert len(matches) == 15 and [m.path for m in matches if m.speaker != "voice01"] == []


def test_tensors_score_as_their_files_do(recognizer, genuine, samples):
    waveform, expected = torch.from_numpy(samples), recognizer.verify(genuine, "voice01")
    forms = [waveform, waveform.expand(2, -1), waveform.double(), waveform.clone().requires_grad_()]
    matches = recognizer.identify([*forms, (waveform * 32768).short()], sample_rate=RATE)
    assert expected and [m.score for m in matches] == pytest.approx([expected.score] * 5, abs=0.01)
    assert recognizer.identify([]) == []


def test_tensors_enrol_as_their_files_do(speech):
    files = takes_of(speech, "enroll", "voice01")
    tensors = {"voice01": [torch.from_numpy(soundfile.read(path)[0]) for path in files["voice01"]]}
    first, second = small("gmm"), small("gmm")
    first.enroll(files)
    second.enroll(tensors, sample_rate=RATE)
    torch.testing.assert_close(first.system.state_dict(), second.system.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (torch.ones(RATE), None, "sample_rate"),
        (torch.ones(RATE, 2), RATE, r"\(channels, samples\)"),
        (np.ones(RATE, complex), RATE, "not an array of complex"),
        (torch.zeros(RATE), RATE, "silent"),
        (torch.zeros(0), RATE, "empty"),
        (torch.arange(160.0), RATE, "too short"),
        (torch.full([RATE], torch.nan), RATE, "NaN"),
        (torch.arange(16000.0).sin(), 8000, "8000 Hz.*16000 Hz model"),
    ],
)
def test_unusable_tensors_are_refused_with_the_cause(audio, rate, cause, recognizer):
    with pytest.raises(InputError, match=cause):
        recognizer.verify(audio, "voice01", sample_rate=rate)


def test_noise_tones_and_scraps_are_not_accepted_however_low_the_threshold(recognizer, samples, speech):
    for found in recognizer.system.decision.own, recognizer.system.decision.given:
        found.set(score=torch.full([181], -1e9))
    assert recognizer.verify(takes_of(speech, "test")["voice02"][0], "voice01")
    phase, waveform = torch.arange(3 * RATE) * 2 * torch.pi / RATE, torch.from_numpy(samples)
    scrap = waveform[RATE // 2 : RATE]
    sounds = [
        torch.randn(3 * RATE),
        1e-5 * torch.randn(3 * RATE),
        (440 * phase).sin(),
        sum((120 * k * phase).sin() / k for k in range(1, 30)),
        scrap,
        torch.nn.functional.pad(scrap, (2 * RATE, 2 * RATE)),
    ]
    for match in recognizer.identify(sounds, RATE, closed_set=True):
        assert not match and match.speaker is None and match.score is None and match.reason


def test_enrolling_noise_is_pointed_out(caplog):
    small("vq").enroll({"fan": torch.randn(RATE)}, RATE)
    assert "may not be speech" in caplog.text and "'fan'" in caplog.text


def test_a_failed_change_leaves_the_recognizer_as_it_was(speech, genuine):
    takes, recognizer = takes_of(speech, "enroll", *voices(1, 2)), small("mlp")
    recognizer.enroll(takes)
    before, entries = copy.deepcopy(recognizer.system), recognizer.entries
    for change in [
        lambda: recognizer.enroll({"voice01": [genuine, "absent.wav"]}, replace_existing=True),
        lambda: recognizer.enroll({"new": []}),
        lambda: recognizer.enroll({7: genuine}),
        lambda: recognizer.remove("voice02"),  # fails in training, since an MLP needs two speakers
        lambda: recognizer.adapt_environment([genuine]),
    ]:
        with pytest.raises(InputError):
            change()
        assert recognizer.entries == entries and same_tensors(recognizer.system, before)


@pytest.mark.parametrize("pooled", [False, True])
def test_removing_everyone_leaves_an_empty_file_that_can_start_again(pooled, speech, genuine, tmp_path):
    recognizer = Recognizer(pooled=pooled)
    recognizer.enroll(takes_of(speech, "enroll", *voices(1, 2)))
    for name in voices(1, 2):
        recognizer.remove(name)
    recognizer.save(tmp_path / "model")
    recognizer = Recognizer.load(tmp_path / "model")
    assert same_tensors(recognizer.system, Recognizer(pooled=pooled).system)
    assert not recognizer.gallery.takes.rows
    with pytest.raises(InputError, match="nobody is enrolled"):
        recognizer.identify(genuine)
    recognizer.enroll(takes_of(speech, "enroll", "voice01"))
    assert recognizer.identify(genuine)[0].speaker == "voice01"
