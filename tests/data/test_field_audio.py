"""Audio whose container misstates it, and channels that must not simply be averaged."""

import gc
import io
import os

import numpy as np
import pytest
import soundfile
import torch
from takes import call, encode, pitches, sphere, tone, write

from spkrec.data import Recording
from spkrec.data.audio import probe, read_audio
from spkrec.errors import InputError
from spkrec.recognizer.inputs import as_recordings

NOISE = np.random.default_rng(0).integers(-9999, 9999, (16384, 2), np.int16)


def heard(path, **fields):
    recording = Recording(path, path.name, **fields)
    waveform = read_audio(recording, 16000).numpy()
    assert probe(recording).seconds == pytest.approx(len(waveform) / 16000, abs=0.1)
    return waveform


def test_shorten_sphere_is_read_whole_and_by_side(tmp_path):
    mono, stereo = sphere(tmp_path / "a.sph", NOISE[:, :1]), sphere(tmp_path / "b.sph", NOISE)
    assert np.array_equal(heard(mono) * 32768, NOISE[:, 0])
    assert np.array_equal(heard(stereo, side=1, start=0.5, end=1) * 32768, NOISE[8000:16000, 1])


def test_shorten_that_cannot_be_read_is_refused_with_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"µ-law.*shorten.*sph2pipe"):
        heard(sphere(tmp_path / "a.sph", NOISE[:, :1], "ulaw,embedded-shorten-v2.00"))
    os.truncate(sphere(tmp_path / "b.sph", NOISE[:, :1]), 20000)
    with pytest.raises(InputError, match="cut off"):
        heard(tmp_path / "b.sph")


def test_a_call_in_sphere_needs_its_side(tmp_path):
    for path in (call(tmp_path / "a.sph", format="NIST"), sphere(tmp_path / "b.sph", NOISE)):
        with pytest.raises(InputError, match=r"2 channels.*`channel` column"):
            probe(Recording(path, "call"))
    with pytest.raises(InputError, match="no channel 2"):
        heard(tmp_path / "a.sph", side=2)


def test_mp3_inside_wav(tmp_path, capfd):
    path = encode(tmp_path / "a.wav", tone(300), "mp3")
    assert 1 <= len(heard(path)) / 16000 < 1.15 and pitches(heard(path)) == {300}
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match="cut off"):
        heard(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("suffix", "rate"), [("mp3", 16000), ("mp3", 44100), ("ogg", 16000), ("flac", 16000)]
)
def test_joined_files_are_read_to_the_end(tmp_path, suffix, rate):
    first, second = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    if suffix == "mp3":
        encode(first, tone(300, 3), "mp3"), encode(second, tone(900, 3, rate), "mp3", rate)
    else:
        write(first, tone(300, 3)), write(second, tone(900, 3))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert len(heard(first)) / 16000 == pytest.approx(6, abs=0.3)
    assert pitches(heard(first, end=2)) == {300} and pitches(heard(first, start=4, end=5)) == {900}


def test_a_joined_mp3_whose_bit_rate_rises_is_not_taken_for_cut_off(tmp_path):
    quiet = write(tmp_path / "a.mp3", tone(300, 2), compression_level=0.9, bitrate_mode="VARIABLE")
    busy = write(tmp_path / "b.mp3", NOISE[:, 0], compression_level=0.0, bitrate_mode="CONSTANT")
    quiet.write_bytes(quiet.read_bytes() + busy.read_bytes())
    assert len(heard(quiet)) / 16000 == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.aac", "aac")])
@pytest.mark.parametrize(("place", "count"), [(0.4, 26), (0.6, 700), (1, 5000)])
def test_stray_bytes_do_no_harm(tmp_path, name, codec, place, count):
    data = encode(tmp_path / name, tone(300, 2), codec).read_bytes()
    at = int(len(data) * place)
    (tmp_path / name).write_bytes(data[:at] + (b"stray" * count)[:count] + data[at:])
    waveform = heard(tmp_path / name)
    assert len(waveform) / 16000 == pytest.approx(2, abs=0.15) and pitches(waveform) == {300}


@pytest.mark.parametrize("gains", [(1, -1), (-0.9, 1), (1, -0.5)])
def test_inverted_stereo_keeps_the_voice(tmp_path, gains):
    stereo = np.r_[np.zeros(300_000, np.float32), tone(300)][:, None] * np.float32(gains)
    expected = np.abs(stereo).mean(1)
    from_file = heard(write(tmp_path / "a.wav", stereo, subtype="FLOAT"))
    np.testing.assert_allclose(np.abs(from_file), expected, atol=1e-6)
    for form in (stereo.T, torch.from_numpy(stereo.T)):
        np.testing.assert_allclose(read_audio(*as_recordings(form, 16000), 16000), from_file, atol=1e-6)


def test_unrelated_channels_are_averaged(tmp_path):
    np.testing.assert_allclose(heard(call(tmp_path / "a.wav")), (tone(300) + tone(900)) / 2, atol=1e-4)
    with pytest.raises(InputError, match="silent"):
        heard(write(tmp_path / "b.wav", np.zeros((16000, 2))))


def test_arrays_open_files_and_generators_are_recordings(tmp_path):
    path = write(tmp_path / "a.wav", tone(300))
    samples = soundfile.read(path)[0]
    with path.open("rb") as file:
        forms = [samples, samples[None], file, io.BytesIO(path.read_bytes()), tmp_path.glob("*.wav")]
        rows = [row for form in (*forms, iter([samples, file])) for row in as_recordings(form, 16000)]
    assert len(rows) == 7 and rows[2].name == str(path)
    assert all(np.array_equal(read_audio(row, 16000), samples) for row in rows)
    copy = str(rows[2].source)
    del rows
    gc.collect()
    assert not os.path.lexists(copy)
    for bad, cause in (
        (io.StringIO(), "binary"),
        (file, "binary"),
        (b"RIFF", "not bytes"),
        ([0.5], "not float"),
    ):
        with pytest.raises(InputError, match=cause):
            as_recordings(bad, 16000)
