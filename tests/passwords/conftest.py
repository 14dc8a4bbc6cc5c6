import av
import numpy as np
import pytest
import torch

from spkrec.batch import Batch, Stream
from spkrec.data.audio import read_audio
from spkrec.data.synthetic.corpus import load_synthetic
from spkrec.data.video import read_video
from spkrec.features import MFCC, Motion


@pytest.fixture(scope="session")
def talking_faces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    return load_synthetic(
        folder, seed=0, speakers=2, background_speakers=3, takes=4, seconds=1.2, phrases=3, video=True
    )


@pytest.fixture(scope="session")
def as_batch():
    """Recordings -> one batch with audio and motion, labelled in the order of their entries."""
    audio, motion, seen = MFCC(order=13, energy=True, trim_ends_only=True), Motion(), {}

    def streams(recording):
        if recording not in seen:
            waveform = read_audio(recording, 16000)
            sound = audio.stream(waveform[None], torch.tensor([len(waveform)]))
            seen[recording] = sound, motion(*read_video(recording))
        return seen[recording]

    def make(recordings):
        entries = sorted({recording.entry for recording in recordings})
        sounds, motions = zip(*map(streams, recordings), strict=True)
        return Batch(
            {"audio": Stream.concatenate(sounds), "motion": Stream.concatenate(motions)},
            torch.tensor([entries.index(recording.entry) for recording in recordings]),
            torch.tensor([int.from_bytes(recording.speaker[-4:].encode()) for recording in recordings]),
        )

    return make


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
