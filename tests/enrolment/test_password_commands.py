"""Passwords, with and without video, through the commands."""

import csv
import json
import os

import av
import soundfile
from small_systems import manifest_of, takes_of

from spkrec import Recognizer
from spkrec.data.audio import read_audio
from spkrec.data.synthetic import load_synthetic

SEED = int(os.environ.get("SPKREC_TEST_SEED", 0))
CLAIM = "voice01", "phrase01"


def remuxed(path, sound, picture, frozen=False):
    """The sound of one take with the picture of another, or with its first image throughout."""
    with av.open(sound) as heard, av.open(picture) as seen, av.open(path, "w") as out:
        images = list(seen.decode(video=0))
        video = out.add_stream("ffv1", seen.streams.video[0].average_rate)
        video.codec_context.width, video.codec_context.height = images[0].width, images[0].height
        audio = out.add_stream("flac", heard.streams.audio[0].codec_context.rate, layout="mono")
        for frame in [*heard.decode(audio=0), None]:
            out.mux(audio.encode(frame))
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray((images[0] if frozen else image).to_ndarray(), "yuv420p")
            frame.pts = index
            out.mux(video.encode(frame))
        out.mux(video.encode())
    return path


def test_a_password_is_checked_added_later_and_removed(spkrec, distinct_voices, tmp_path):
    sizes = {"speakers": 6, "background_speakers": 12, "takes": 4, "phrases": 3, "seconds": 2.0}
    corpus = distinct_voices(tmp_path, seed=0, **sizes)
    model, tests, later = tmp_path / "model", takes_of(corpus, "test"), ("voice01", "phrase03")
    with (tmp_path / "list.csv").open("w", newline="") as file:
        rows = [(row.source, *row.entry, row.split) for row in corpus.recordings if row.entry != later]
        csv.writer(file).writerows([("path", "speaker", "phrase", "split"), *rows])
    # Six voices support only a lax rate. Its threshold lies far from genuine takes, and from the others.
    enrolled = spkrec("enroll", model, tmp_path / "list.csv", "--false-accept", "0.3")
    assert "6 speakers, 17 passwords" in enrolled.out

    def status(said, speaker, *phrase):
        return spkrec("verify", model, tests[said][0], "--speaker", speaker, *phrase).status

    assert status(CLAIM, "voice01", "--phrase", "phrase01") == status(CLAIM, "voice01") == 0
    assert status(CLAIM, "voice01", "--phrase", "phrase02") == 1
    assert status(CLAIM, "voice02", "--phrase", "phrase01") == 1
    assert status(later, "voice01") == 1
    takes = takes_of(corpus, "enroll")[later]
    assert spkrec("enroll", model, *takes, "--speaker", "voice01").status == 2
    assert spkrec("enroll", model, *takes, "--speaker", "voice01", "--phrase", "phrase03").status == 0
    (found,) = json.loads(spkrec("identify", model, tests[later][0], "--json", "--closed-set").out)
    assert (found["speaker"], found["phrase"]) == later and status(later, "voice01") == 0
    assert "17 passwords" in spkrec("remove", model, "--speaker", "voice01", "--phrase", "phrase01").out
    assert status(CLAIM, "voice01") == 1
    assert "5 speakers, 15 passwords" in spkrec("remove", model, "--speaker", "voice01").out


def test_the_right_sound_needs_the_right_picture(spkrec, tmp_path):
    # Long phrases are unlike each other on the lips. The voice's threshold is lax, so that the lips decide.
    sizes = {"speakers": 5, "background_speakers": 2, "takes": 4, "phrases": 2, "seconds": 2.5}
    corpus = load_synthetic(tmp_path, seed=SEED, video=True, **sizes)
    settings = ["model.components=16", "augment.snr_db=[]", "decision.false_accept=0.9", "decision.margin=0"]
    places = [
        f"data.path={manifest_of(corpus)}",
        f"cache_dir={tmp_path}/cache",
        f"hydra.run.dir={tmp_path}/run",
    ]
    assert spkrec("run", "experiment=password_video", "figures=false", *settings, *places).status == 0
    model, tests = tmp_path / "run" / "model.safetensors", takes_of(corpus, "test")
    take = tests[CLAIM][0]
    row = next(row for row in corpus.recordings if row.source == take)
    soundfile.write(tmp_path / "sound.wav", read_audio(row, 16000), 16000)

    def verified(path):
        status, out, _ = spkrec("verify", model, path, "--speaker", CLAIM[0], "--phrase", CLAIM[1], "--json")
        return status, json.loads(out)["reason"]

    assert verified(take) == verified(remuxed(tmp_path / "same.mkv", take, take)) == (0, None)
    assert verified(tmp_path / "sound.wav") == (1, "it lacks video, or is too short for the model")
    frozen = remuxed(tmp_path / "frozen.mkv", take, take, frozen=True)
    dubbed = remuxed(tmp_path / "dubbed.mkv", take, tests["voice01", "phrase02"][0])
    assert verified(frozen) == verified(dubbed) == (1, "the lips do not follow the sound")
    genuine, other = (Recognizer.load(model).verify(path, *CLAIM).parts for path in (take, dubbed))
    assert genuine.keys() == {"speaker_score", "table_score", "sync_score"}
    assert genuine["table_score"] > 0.5 > other["table_score"]
