import io
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

from spkrec.data import video as video_module
from spkrec.data.recording import Recording
from spkrec.data.variants import video_variants
from spkrec.data.video import has_video, read_video
from spkrec.errors import InputError


def numbered(count, shape=(48, 64)):
    """Images whose grey level tells their number."""
    return [np.full(shape, 10 + 3 * number, np.uint8) for number in range(count)]


def numbers(video):
    return ((video.images.float().mean((1, 2)) - 10) / 3).round().long().tolist()


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
@pytest.mark.parametrize(
    "times",
    [
        np.arange(20) / 25,
        np.arange(20) / 29.97,
        np.cumsum([0, 0.03, 0.09, 0.04, 0.2, 0.03]),
        0.3 + np.arange(10) / 25,
    ],
    ids=["25", "29.97", "variable", "late"],
)
def test_images_keep_their_timestamps(write_clip, name, times):
    video = read_video(Recording(write_clip(name, numbered(len(times)), times), name))
    assert numbers(video) == list(range(len(times)))
    np.testing.assert_allclose(video.times, times, atol=2e-3)


def test_times_count_from_the_first_audio_sample(write_clip):
    video = read_video(Recording(write_clip("a.mkv", numbered(30), np.arange(30) / 25, audio_start=0.4), "a"))
    assert numbers(video) == list(range(10, 30))
    np.testing.assert_allclose(video.times, np.arange(20) / 25, atol=2e-3)


def test_a_segment_counts_from_its_start(write_clip):
    path = write_clip("a.mp4", numbered(75), np.arange(75) / 25, seconds=3)
    video = read_video(Recording(path, "a", start=2.0, end=2.5))
    assert numbers(video) == list(range(50, 63))
    np.testing.assert_allclose(video.times, np.arange(13) / 25, atol=2e-3)


def test_high_rates_are_thinned(write_clip):
    assert numbers(read_video(Recording(write_clip("a.mp4", numbered(12), np.arange(12) / 60), "a"))) == [
        0,
        2,
        4,
        6,
        8,
        10,
    ]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotated_video_comes_upright(write_clip, turns):
    upright = np.zeros((48, 64), np.uint8)
    upright[:16, :32] = 200
    path = write_clip("a.mp4", [np.rot90(upright, -turns)] * 2, [0, 0.04], rotation=90 * turns)
    np.testing.assert_allclose(read_video(Recording(path, "a")).images[0].float(), upright, atol=12)


def test_1080p_is_scaled_down(write_clip):
    path = write_clip("a.mp4", numbered(2, (1080, 1920)), [0, 0.04])
    assert read_video(Recording(path, "a")).images.shape == (2, 360, 640)


def test_audio_alone_has_no_video_even_with_cover_art(tmp_path):
    noise, picture = np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32), io.BytesIO()
    soundfile.write(tmp_path / "a.wav", noise, 16000)
    Image.new("RGB", (32, 32)).save(picture, "png")
    soundfile.write(tmp_path / "a.mp3", noise, 16000)
    body = b"\0image/png\0\3\0" + picture.getvalue()
    frame = b"APIC" + len(body).to_bytes(4) + b"\0\0" + body
    tag = b"ID3\3\0\0" + bytes([0, 0, len(frame) >> 7, len(frame) & 127]) + frame
    (tmp_path / "a.mp3").write_bytes(tag + (tmp_path / "a.mp3").read_bytes())
    with av.open(str(tmp_path / "a.mp3")) as container:
        assert container.streams.video
    for source in (tmp_path / "a.wav", tmp_path / "a.mp3", torch.from_numpy(noise)):
        recording = Recording(source, "a", sample_rate=16000)
        assert read_video(recording) is None
        assert not has_video(recording)
        assert video_variants([recording]) == []


def test_a_separate_video_file(write_clip, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 16000), 16000)
    take = Recording(
        tmp_path / "a.wav", "a.wav", video=write_clip("v.mp4", numbered(5), np.arange(5) / 25, seconds=0)
    )
    assert numbers(read_video(take)) == list(range(5))
    with pytest.raises(InputError, match=r"a\.wav.*no video track"):
        read_video(replace(take, video=take.source))
    (tmp_path / "junk.mp4").write_bytes(b"not a film" * 100)
    with pytest.raises(InputError, match=r"junk\.mp4.*damaged"):
        read_video(replace(take, video=tmp_path / "junk.mp4"))


def test_limits_are_refused_by_name(write_clip, monkeypatch):
    long = Recording(write_clip("long.mp4", numbered(3), [0, 35, 70]), "long.mp4")
    with pytest.raises(InputError, match=r"long\.mp4: its video lasts over 60 s"):
        read_video(long)
    assert len(read_video(replace(long, end=0.5)).images) == 1
    monkeypatch.setattr(video_module, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="64×48 images are too large"):
        read_video(long)


def test_variants_of_a_take(talking_faces):
    tests = talking_faces.split("test")
    rows = video_variants(tests)
    assert len({row.name for row in rows + tests}) == 5 * len(tests)
    dubbed, frozen, late, early = (row for row in rows if row.source == tests[0].source)
    assert [row.edit.kind for row in (dubbed, frozen, late, early)] == [
        "dubbed",
        "frozen",
        "shifted",
        "shifted",
    ]
    assert len({row.edit.key() for row in (dubbed, frozen, late, early)}) == 4
    original = read_video(tests[0])
    assert (read_video(frozen).images == original.images[len(original.images) // 2]).all()
    torch.testing.assert_close(read_video(late).times, original.times + 0.2)
    torch.testing.assert_close(read_video(early).times, original.times - 0.2)
    donor = dubbed.edit.donor
    assert donor.speaker == dubbed.speaker
    assert donor.phrase != dubbed.phrase
    assert torch.equal(read_video(dubbed).images, read_video(donor).images)


def test_donors_depend_on_content_not_order(talking_faces):
    takes = talking_faces.split("enroll")
    forward, backward = (video_variants(rows, ["dubbed"]) for rows in (takes, takes[::-1]))
    assert forward == backward[::-1]
    assert len({row.edit.key() for row in forward}) > 4
    assert video_variants([take for take in takes if take.phrase == takes[0].phrase], ["dubbed"]) == []
    with pytest.raises(InputError, match="no video variant 'mirrored'"):
        video_variants(takes, ["mirrored"])


def test_a_dub_is_stretched_to_the_speech(write_clip, tmp_path):
    donor = Recording(write_clip("d.mp4", numbered(26), np.arange(26) / 25), "d", phrase="one")
    speech = np.zeros(48000)
    speech[8000:40000] = np.sin(np.arange(32000) / 5) / 4
    soundfile.write(tmp_path / "a.wav", speech, 16000)
    take = Recording(tmp_path / "a.wav", "a", phrase="two", video=donor.source)
    times = read_video(video_variants([take, donor], ["dubbed"])[0]).times
    np.testing.assert_allclose(times, np.linspace(0.5, 2.5, 26), atol=0.03)
