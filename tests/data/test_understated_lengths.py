"""WAV and FLAC files that hold more than their headers state: more audio, or tags that are not audio."""

import io

import numpy as np
import pytest
import soundfile
from takes import encode

from spkrec.data import Recording
from spkrec.data.audio import probe, read_audio
from spkrec.data.headers import read_header
from spkrec.errors import InputError

RATE = 16000
SAMPLES = np.random.default_rng(0).integers(-9999, 9999, 5 * RATE + 1, np.int16)
PICTURE = np.random.default_rng(1).bytes(20_000)  # as samples, it would last 0.6 s


def chunk(name, content):
    return name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)


ID3V1 = b"TAG" + b"title".ljust(125)
ID3V2 = b"ID3\3\0\0" + bytes([0, 1, 0, 0]) + PICTURE[: 1 << 14]
APE_HEADER = (
    b"APETAGEX" + (2000).to_bytes(4, "little") + (len(PICTURE) + 32).to_bytes(4, "little") + bytes(16)
)
TAGS = {
    "nothing": b"",
    "LIST": chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"a long comment " * 500)),
    "cue and id3": chunk(b"cue ", bytes(28)) + chunk(b"id3 ", ID3V2),
    "odd chunk": chunk(b"iXML", b"<a/> ") + chunk(b"Priv", PICTURE),
    "odd chunk, unpadded": chunk(b"iXML", b"<a/> ")[:-1] + chunk(b"Priv", PICTURE),
    "odd chunk, padded with a space": chunk(b"iXML", b"<a/> ")[:-1] + b" " + chunk(b"Priv", PICTURE),
    "chunk and padding": chunk(b"JUNK", PICTURE) + bytes(9001),
    "ID3v1": ID3V1,
    "ID3v2": ID3V2,
    "APE": APE_HEADER + PICTURE + APE_HEADER + ID3V1,
}
# These can be told from samples only where the header says where the samples end.
OTHER_ENDINGS = {
    "padding": bytes(50_000),
    "unknown chunk": chunk(b"Priv", PICTURE),
    "cut-off tag": chunk(b"id3 ", ID3V2)[:-100],
    "stray bytes": PICTURE[:100],
}


def encoded(samples=SAMPLES, rate=RATE, format="WAV", **settings):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, **settings)
    return bytearray(file.getvalue())


def stating(size, data):
    """The WAV file `data` with a header that states `size` bytes of samples, and no more after them."""
    start = data.index(b"data") + 8
    order = "big" if data.startswith(b"RIFX") else "little"
    if data.startswith(b"RF64"):
        data[20:44] = b"".join(value.to_bytes(8, order) for value in (size + start - 8, size, size // 2))
    else:
        data[4:8] = min(size + start - 8, 0xFFFFFFFF).to_bytes(4, order)
        data[start - 4 : start] = size.to_bytes(4, order)
    return data


def flac_stating(count, data):
    data[22:26] = count.to_bytes(4)
    return data


@pytest.fixture
def read(tmp_path):
    def read(data, rate=RATE, **fields):
        (path := tmp_path / "take").write_bytes(data)
        recording = Recording(path, "take", **fields)
        waveform = read_audio(recording, rate).numpy()
        assert probe(recording).seconds == pytest.approx(len(waveform) / rate, abs=1e-3)
        return waveform * 32768

    return read


@pytest.mark.parametrize("ending", TAGS | OTHER_ENDINGS)
def test_what_follows_a_true_size_is_not_heard(read, tmp_path, ending):
    assert np.array_equal(read(encoded() + (TAGS | OTHER_ENDINGS)[ending]), SAMPLES)
    assert not read_header(tmp_path / "take").in_container  # FFmpeg would have to read the whole file


@pytest.mark.parametrize("size", [0, 0x7FFF0000, 0xFFFFFFFF])
@pytest.mark.parametrize("tags", TAGS)
def test_a_wav_with_no_size_is_read_up_to_its_tags(read, size, tags):
    data = stating(size, encoded()) + TAGS[tags]
    assert np.array_equal(read(data), SAMPLES)
    assert np.array_equal(read(data, start=4), SAMPLES[4 * RATE :])


@pytest.mark.parametrize(
    "settings",
    [{"format": "RF64"}, {"format": "WAVEX", "subtype": "PCM_24"}, {"subtype": "FLOAT"}],
    ids=str,
)
def test_every_kind_of_wav_is_checked(read, settings):
    stereo = np.stack([SAMPLES[::-1], SAMPLES], 1)
    expected = read(encoded(stereo, **settings), side=1)
    assert len(expected) == len(SAMPLES)
    assert np.array_equal(read(stating(0, encoded(stereo, **settings)) + ID3V2, side=1), expected)
    with pytest.raises(InputError, match="may be audio"):
        read(stating(48_000, encoded(stereo, **settings)))


def test_a_big_endian_wav_needs_its_true_size(read):
    assert np.array_equal(read(encoded(endian="BIG") + ID3V2), SAMPLES)
    for size, cause in ((0, "big-endian"), (RATE, "may be audio")):
        with pytest.raises(InputError, match=cause):
            read(stating(size, encoded(endian="BIG")))


def test_a_crash_in_the_middle_of_a_sample_loses_only_that_sample(read):
    assert np.array_equal(read(stating(0, encoded())[:-1]), SAMPLES[:-1])


def test_samples_that_spell_a_tag_are_still_samples(read):
    samples = SAMPLES.copy()
    samples[1000:1006] = np.frombuffer(chunk(b"LIST", b"INFO"), np.int16)
    assert np.array_equal(read(stating(0, encoded(samples))), samples)


def test_tags_alone_are_an_empty_recording(read):
    with pytest.raises(InputError, match="empty"):
        read(encoded(SAMPLES[:0]) + TAGS["LIST"])


@pytest.mark.parametrize("tags", ["nothing", "LIST"])
@pytest.mark.parametrize("pause", [0, RATE])
def test_a_wav_that_goes_on_past_its_size_is_refused(read, tags, pause):
    samples = SAMPLES.copy()
    samples[RATE : RATE + pause] = 0  # digital silence looks like padding
    with pytest.raises(InputError, match=r"^take: its header states 1.00 s, .* may be audio.*-ignore_length"):
        read(stating(2 * RATE, encoded(samples)) + TAGS[tags])


def test_joined_wavs_are_refused(read):
    with pytest.raises(InputError, match="several WAV files joined"):
        read(encoded() + TAGS["LIST"] + encoded())


@pytest.mark.parametrize("count", [0, 1, RATE, 4 * 4096, len(SAMPLES) - 1])
@pytest.mark.parametrize("tags", ["nothing", "ID3v1", "ID3v2", "APE"])
def test_a_flac_is_read_to_its_last_frame(read, count, tags):
    data = flac_stating(count, encoded(format="FLAC")) + TAGS[tags]
    assert np.array_equal(read(data), SAMPLES)
    assert np.array_equal(read(data, start=4), SAMPLES[4 * RATE :])


@pytest.mark.parametrize("rate", [16000, 11025, 12000, 37800])  # a frame spells each in another way
@pytest.mark.parametrize("length", [2 * 4096, 2 * 4096 + 100, 2 * 4096 + 1000, 200 * 4096 + 7])
def test_ffmpeg_reads_a_flac_only_if_its_count_is_too_low(tmp_path, rate, length):
    data = encoded(np.resize(SAMPLES, length), rate, "FLAC")
    for count in (length, length - 1):
        (path := tmp_path / f"{count}.flac").write_bytes(flac_stating(count, data))
        header = read_header(path)
        assert header.in_container == (count < length) and round(header.seconds * rate) == length


def test_a_flac_from_a_crashed_recorder_keeps_its_whole_frames(read, tmp_path):
    data = bytearray(encode(tmp_path / "a.flac", SAMPLES / np.float32(32768), "flac").read_bytes())
    heard = read(flac_stating(RATE, data)[:-3000])
    assert np.array_equal(heard[: 4 * RATE], SAMPLES[: 4 * RATE]) and len(heard) <= len(SAMPLES)
