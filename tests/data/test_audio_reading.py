import os
import pickle
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch
from takes import encode, speech, write

from spkrec.data import Recording, audio, decoders
from spkrec.data.audio import probe, probe_all, read_audio
from spkrec.data.containers import open_container
from spkrec.errors import InputError

TAKE = speech(seconds=2)
FORMATS = {
    "u8.wav": {"subtype": "PCM_U8"},
    "16.WAV": {},
    "24.wav": {"subtype": "PCM_24"},
    "float.wav": {"subtype": "FLOAT"},
    "mulaw.wav": {"subtype": "ULAW"},
    "a.rf64": {},
    "a.w64": {},
    "a.aiff": {},
    "a.au": {},
    "a.flac": {},
    "a.mp3": {},
    "a.ogg": {},
    "a.sph": {"format": "NIST"},
    "flac-named.raw": {"format": "FLAC"},
    "a.m4a": {"codec": "aac"},
    "index-first.m4a": {"codec": "aac", "options": {"movflags": "faststart"}},
    "ffmpeg.mp3": {"codec": "mp3"},
    "a.mka": {"codec": "flac"},
}


def saved(folder, name, samples=TAKE):
    return (encode if "codec" in FORMATS[name] else write)(folder / name, samples, **FORMATS[name])


def read(path, rate=16000, **span):
    return read_audio(Recording(path, path.name, **span), rate).numpy()


def likeness(a, b):
    size = min(len(a), len(b))
    return np.corrcoef(a[:size], b[:size])[0, 1]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_take_with_no_delay(tmp_path, name, capfd):
    path = saved(tmp_path, name)
    samples = read(path)
    # FFmpeg's MP3 encoder understates its own delay, so there another decoder is the reference.
    expected = soundfile.read(path)[0] if name == "ffmpeg.mp3" else TAKE
    assert samples.dtype == np.float32 and likeness(samples, expected) > (0.9 if name == "a.mp3" else 0.98)
    assert len(samples) / 16000 == pytest.approx(2, abs=0.07)
    assert probe(Recording(path, name)).seconds == pytest.approx(2, abs=0.07)
    assert capfd.readouterr().err == ""


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = saved(tmp_path, "a.m4a")
    expected = read(path)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Zoë!".encode("latin-1")))
    assert np.array_equal(read(path), expected)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kept", [0.5, 0.85])
def test_cut_off_files_are_refused_before_decoding(tmp_path, name, kept):
    path = saved(tmp_path, name)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(InputError, match=f"^{name}: .*cut off"):
        probe(Recording(path, name))


@pytest.mark.parametrize("name", ["16.WAV", "a.flac", "a.ogg", "a.mp3", "a.m4a", "a.mka"])
def test_a_segment_is_that_part_of_the_file(tmp_path, name):
    path = saved(tmp_path, name, speech(seconds=6))
    for start, end in ((0.5, 1.25), (4.0, 5.0)):
        part = read(path, start=start, end=end)
        assert len(part) == (end - start) * 16000
        assert likeness(part, read(path)[int(start * 16000) :]) > 0.99


def test_time_counts_from_the_first_sample(tmp_path):
    take = speech(seconds=5)
    path = encode(tmp_path / "late.mka", take, "flac", offset=1.5)
    assert probe(Recording(path, "late")).seconds == pytest.approx(5, abs=0.01)
    assert likeness(read(path, start=3.0), take[48000:]) > 0.999


@pytest.mark.parametrize("rate", [44100, 48000])
@pytest.mark.parametrize("gains", [(1, 1), (0, 1)])
def test_stereo_at_a_higher_rate(tmp_path, rate, gains, monkeypatch):
    monkeypatch.setattr(decoders, "BLOCK", 5000)
    high = soxr.resample(TAKE, 16000, rate)
    samples = read(write(tmp_path / "a.wav", high[:, None] * gains, rate, subtype="FLOAT"))
    np.testing.assert_allclose(samples, soxr.resample(high, rate, 16000) * np.mean(gains), atol=1e-5)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_written_to_a_pipe_is_whole(tmp_path, size):
    path = saved(tmp_path, "16.WAV")
    data = bytearray(path.read_bytes())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    path.write_bytes(data)
    np.testing.assert_allclose(read(path), TAKE, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.webm", "libopus", {"live": "1"}), ("a.mp3", "mp3", {"write_xing": "0"}), ("a.aac", "aac", None)],
)
def test_streams_that_state_no_length(tmp_path, name, codec, options):
    path = encode(tmp_path / name, TAKE, codec, options=options)
    assert probe(Recording(path, name)).seconds == pytest.approx(len(read(path)) / 16000, abs=0.02)
    assert 1.99 < len(read(path)) / 16000 < 2.2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear reader, " * 200, "not audio"),
        (b"RIFF" + bytes(200), "not audio"),
        (b"#EXTM3U\n#EXTINF:2,\nreal.wav\n", "playlist"),
        (b"ffconcat version 1.0\nfile real.wav\n", "playlist"),
        (np.zeros(0), "empty"),
        (np.zeros(16000), "silent"),
        (np.full(16000, 0.1), "silent"),
        (TAKE[:160], "too short"),
        (np.r_[TAKE, np.nan, TAKE], "NaN"),
        (np.r_[TAKE, np.inf], "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_one_line_with_the_row_and_cause(tmp_path, content, cause, capfd):
    write(tmp_path / "real.wav", TAKE)
    path = tmp_path / "bad.wav"
    path.write_bytes(content) if isinstance(content, bytes) else write(path, content, subtype="FLOAT")
    with pytest.raises(InputError, match=rf"^bad.wav \(list.csv row 3\): [^\n]*{cause}[^\n]*$"):
        read(path, 8000, origin="list.csv row 3")
    assert capfd.readouterr().err == ""


def test_ffmpeg_itself_refuses_playlists(tmp_path, monkeypatch):
    monkeypatch.setattr("spkrec.data.containers.PLAYLIST_OPENINGS", ())
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "real.wav", TAKE)
    (path := tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(InputError, match="not audio") as caught, open_container(path):
        pass
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_lower_rate_is_refused_with_the_fix(tmp_path):
    path = write(tmp_path / "a.wav", TAKE, 8000)
    with pytest.raises(InputError, match=r"sampled at 8000 Hz.*channel\.sample_rate=8000"):
        read(path)
    assert len(read(path, 8000)) == len(TAKE)


def test_all_bad_recordings_are_listed_at_once(tmp_path):
    good = saved(tmp_path, "16.WAV")
    long = write(tmp_path / "long.wav", np.zeros(5 * 3600), 1)
    rows = [
        Recording(good, "good"),
        Recording(tmp_path / "absent.wav", "absent"),
        Recording(tmp_path, "folder"),
        Recording(good, "overrun", start=1, end=2.5),
        Recording(good, "late", start=3),
        Recording(long, "long"),
        Recording(good, "unfilmed", video=tmp_path / "absent.mp4"),
    ]
    with pytest.raises(InputError) as caught:
        probe_all(rows)
    first, *lines = str(caught.value).splitlines()
    assert first.startswith("6 recordings")
    causes = ["no such file", "not a file", "past the end", "past the end", "4 hours", "no video file"]
    for row, line, cause in zip(rows[1:], lines, causes, strict=True):
        assert row.name in line and cause in line


def test_digests_follow_content_and_span_and_hash_each_file_once(tmp_path, monkeypatch):
    hashed, real = [], audio.file_digest
    monkeypatch.setattr(audio, "file_digest", lambda path: hashed.append(path) or real(path))
    a, copy = write(tmp_path / "a.wav", TAKE), write(tmp_path / "b.wav", TAKE)
    rows = [Recording(a, "a"), Recording(a, "a", end=1), Recording(a, "a", start=1), Recording(copy, "b")]
    whole, head, tail, copied = probe_all(rows)
    assert sorted(hashed) == [a, copy]
    assert whole == copied and len({whole.digest, head.digest, tail.digest}) == 3 and tail.seconds == 1
    write(a, -TAKE)
    assert probe(rows[0]).digest != whole.digest


def test_tensors_are_treated_as_files_are():
    waveform = torch.from_numpy(TAKE)
    recording = Recording(waveform, "take", sample_rate=16000, start=0.5)
    assert torch.equal(read_audio(recording, 16000), waveform[8000:])
    assert len(read_audio(recording, 8000)) == 12000
    slow, fast = probe_all([Recording(waveform, "take", sample_rate=rate) for rate in (8000, 16000)])
    assert slow.digest != fast.digest and (slow.seconds, fast.seconds) == (4, 2)
    for bad, rate, cause in ((waveform[None], 16000, "shape"), (waveform, None, "sample_rate")):
        with pytest.raises(InputError, match=cause):
            read_audio(Recording(bad, "take", sample_rate=rate), 16000)


def test_a_long_recording_is_never_held_at_its_own_rate(tmp_path):
    second = np.random.default_rng(0).integers(-9999, 9999, (48000, 2), np.int16)
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 48000, 2) as file:
        for _ in range(120):
            file.write(second)
    tracemalloc.start()
    samples = read(tmp_path / "long.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 120 * 16000 and peak < 2.5 * samples.nbytes  # the file as floats is 6 times
