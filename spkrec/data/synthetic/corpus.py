"""Writing the synthetic corpus to disk once, as an ordinary corpus with a manifest."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import soundfile
from filelock import FileLock

from spkrec.data.corpus import SYNTHETIC_MARKER, load_corpus
from spkrec.data.recording import Corpus
from spkrec.data.synthetic.faces import COLUMNS, FRAME_RATE, ROWS, Face
from spkrec.data.synthetic.phones import articulate, draw_phones
from spkrec.data.synthetic.voices import SAMPLE_RATE, Voice
from spkrec.errors import InputError
from spkrec.files import digest, file_digest

PASSWORD_ENROLMENTS = 3
TEST_FRACTION = 0.3
NOTICE = "These recordings are synthetic. Results on them say nothing about real speech.\n"


class _Settings(msgspec.Struct):
    seed: int
    speakers: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    background_speakers: Annotated[int, msgspec.Meta(ge=0, le=10_000)]
    takes: Annotated[int, msgspec.Meta(ge=2, le=1000)]
    seconds: Annotated[float, msgspec.Meta(ge=0.6, le=60)]
    phrases: Annotated[int, msgspec.Meta(ge=0, le=1000)]
    video: bool

    def random(self, *names: object) -> np.random.Generator:
        """A generator for one thing, so that asking for more speakers or takes changes none of the others."""
        return np.random.default_rng(int(digest(self.seed, *names), 16))


def load_synthetic(
    folder: Path,
    *,
    seed: int,
    speakers: int = 20,
    background_speakers: int = 20,
    takes: int = 10,
    seconds: float = 2.0,
    phrases: int = 0,
    video: bool = False,
) -> Corpus:
    """Load the corpus with these settings from under `folder`, writing it first if it is not there.

    Each speaker has `takes` takes, or that many of each phrase where there are phrases.
    """
    given = _Settings(seed, speakers, background_speakers, takes, seconds, phrases, video)
    try:
        settings = msgspec.convert(msgspec.structs.asdict(given), _Settings)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).lower().partition(" - at `$.")
        raise InputError(f"the synthetic corpus cannot take this {name.rstrip('`')}: {cause}") from None
    code = [file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    target = Path(folder).expanduser() / digest(msgspec.structs.asdict(settings), code)
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if not target.is_dir():  # another job may have written it while this one waited
                aside = target.with_name(f".{target.name}.part")
                shutil.rmtree(aside, ignore_errors=True)  # left by a job that was killed
                _write_corpus(aside, settings)
                aside.rename(target)
    return load_corpus(target / "manifest.csv", seed=seed)


def _write_corpus(folder: Path, settings: _Settings) -> None:
    folder.mkdir()
    (folder / SYNTHETIC_MARKER).write_text(NOTICE, encoding="utf-8")
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "speaker", "phrase", "split"])
        for role, count in (("voice", settings.speakers), ("background", settings.background_speakers)):
            for number in range(1, count + 1):
                manifest.writerows(
                    _write_speaker(folder, settings, f"{role}{number:02}", role == "background")
                )


def _write_speaker(folder: Path, settings: _Settings, name: str, background: bool) -> Iterator[list[str]]:
    """Write one speaker's takes, and yield their manifest rows."""
    (folder / name).mkdir()
    voice = Voice.draw(settings.random(name))
    face = Face.draw(settings.random(name, "face")) if settings.video else None
    tests = max(round(settings.takes * TEST_FRACTION), 1)
    enrolments = min(PASSWORD_ENROLMENTS, settings.takes - 1) if settings.phrases else settings.takes - tests
    for phrase in [f"phrase{number + 1:02}" for number in range(settings.phrases)] or [""]:
        for take in range(settings.takes):
            rng = settings.random(name, phrase, take)
            phones = draw_phones(settings.random(phrase) if phrase else rng, settings.seconds)
            weights = articulate(rng, phones, settings.seconds)
            samples = (voice.speak(rng, weights) * 32767).astype(np.int16)
            path = f"{name}/{phrase or 'take'}_{take + 1:02}.{'mp4' if face else 'flac'}"
            if face:
                _write_video(folder / path, samples, face.film(rng, weights))
            else:
                soundfile.write(folder / path, samples, SAMPLE_RATE, compression_level=0)
            split = "enroll" if take < enrolments else "test"
            yield [path, name, phrase, "background" if background else split]


def _write_video(path: Path, samples: np.ndarray, images: np.ndarray) -> None:
    """Write samples (N,) of int16 and grey images (T, rows, columns) as MPEG-4 video with FLAC audio.

    Both codecs are in every FFmpeg build, and FLAC has no delay that could shift the audio.
    """
    import av

    planes = np.full((len(images), ROWS * 3 // 2, COLUMNS), 128, np.uint8)  # grey, as YUV 4:2:0
    planes[:, :ROWS] = images
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        video = container.add_stream("mpeg4", FRAME_RATE, {"qmin": "3", "qmax": "3", "threads": "1"})
        video.codec_context.width, video.codec_context.height = COLUMNS, ROWS
        audio = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        sound = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        sound.sample_rate, sound.pts = SAMPLE_RATE, 0
        container.mux([*audio.encode(sound), *audio.encode()])
        for index, plane in enumerate(planes):
            frame = av.VideoFrame.from_ndarray(plane, "yuv420p")
            frame.pts = index
            container.mux(video.encode(frame))
        container.mux(video.encode())
