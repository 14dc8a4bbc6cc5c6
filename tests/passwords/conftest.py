import functools
import zlib

import av
import numpy as np
import pytest
import torch
from password_systems import SEED

from spkrec.batch import Batch, Stream
from spkrec.data import Channel
from spkrec.data.audio import read_audio
from spkrec.data.synthetic.corpus import load_synthetic
from spkrec.data.video import read_video
from spkrec.features import LPC, MFCC, Motion


@pytest.fixture(scope="session")
def talking_faces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    return load_synthetic(
        folder, seed=SEED, speakers=2, background_speakers=3, takes=4, seconds=1.2, phrases=3, video=True
    )


@pytest.fixture(scope="session")
def as_batch():
    """Recordings -> one batch of audio, energy and motion with shape, labelled in their entries' order."""
    audio, motion = MFCC(order=13, energy=True, trim_ends_only=True), Motion(shape=True)
    energy = LPC(order=1, hop_seconds=0.02, energy=True, silence_db=None)
    watch = functools.cache(lambda recording: motion(*read_video(recording)))
    hear = functools.cache(lambda recording: read_audio(recording, 16000))

    def streams(recording, snr_db):
        waveform = Channel(snr_db=snr_db)(hear(recording), 16000, seed=zlib.crc32(recording.name.encode()))[
            None
        ]
        length = torch.tensor([waveform.shape[1]])
        return audio.stream(waveform, length), energy.stream(waveform, length), watch(recording)

    def make(recordings, snr_db=None):
        entries = sorted({recording.entry for recording in recordings})
        columns = zip(*(streams(recording, snr_db) for recording in recordings), strict=True)
        return Batch(
            dict(zip(("audio", "energy", "motion"), map(Stream.concatenate, columns), strict=True)),
            torch.tensor([entries.index(recording.entry) for recording in recordings]),
            torch.tensor([int.from_bytes(recording.speaker[-4:].encode()) for recording in recordings]),
        )

    return make


@pytest.fixture(scope="session")
def splits(talking_faces, as_batch):
    return [as_batch(talking_faces.split(name)) for name in ("background", "enroll", "test")]


@pytest.fixture
def write_clip(tmp_path):
    """Write grey images at the given times, beside a tone that starts at `audio_start` seconds."""

    def write(name, images, times, rotation=0, audio_start=0.0, seconds=1.0):
        path = tmp_path / name
        with av.open(str(path), "w") as container:
            video = container.add_stream("mpeg4", 1000, {"qmin": "2", "qmax": "2"})
            video.codec_context.height, video.codec_context.width = images[0].shape
            if rotation:
                video.set_display_rotation(rotation)
            if seconds:
                audio = container.add_stream("flac", 16000, layout="mono")
                tone = (8000 * np.sin(np.arange(round(16000 * seconds)) / 5)).astype(np.int16)
                sound = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
                sound.sample_rate, sound.pts = 16000, round(audio_start * 16000)
                container.mux([*audio.encode(sound), *audio.encode()])
            for image, time in zip(images, times, strict=True):
                frame = av.VideoFrame.from_ndarray(
                    np.vstack([image, np.full_like(image[::2], 128)]), "yuv420p"
                )
                frame.pts = round(time * 1000)
                container.mux(video.encode(frame))
            container.mux(video.encode())
        return path

    return write
