"""Wrote the files in format1/, from the synthetic corpus.

They stand for files that users hold, so they are never written again: this script adds only those that
are missing, such as a new kind of model's.
"""

import json
import shutil
import tempfile
from pathlib import Path

from small_systems import MODELS, PASSWORD_MODELS, small, takes_of, voices

from spkrec import Recognizer
from spkrec.data.synthetic import load_synthetic

FOLDER = Path(__file__).with_name("format1")


def take_for(kind):
    return FOLDER / ("password.mp4" if kind in PASSWORD_MODELS else "speech.flac")


def answers(kind):
    """What the stored file says of the stored take, for each entry."""
    recognizer = Recognizer.load(FOLDER / f"{kind}.safetensors")
    matches = [recognizer.verify(take_for(kind), *entry) for entry in recognizer.entries]
    return {
        "entries": [list(entry) for entry in recognizer.entries],
        "scores": [match.score for match in matches],
        "parts": [value for match in matches for _, value in sorted(match.parts.items())],
        "threshold": matches[0].threshold,
    }


def main(scratch):
    common = {"seed": 0, "background_speakers": 0, "seconds": 1.0}
    speech = load_synthetic(scratch, speakers=8, takes=4, **common)
    filmed = load_synthetic(scratch, speakers=5, takes=4, phrases=2, video=True, **common)
    FOLDER.mkdir(exist_ok=True)
    for kind in MODELS:
        corpus, path = filmed if kind in PASSWORD_MODELS else speech, FOLDER / f"{kind}.safetensors"
        if not take_for(kind).exists():
            shutil.copy(corpus.split("test")[0].source, take_for(kind))
        if not path.exists():
            few = kind in ("vq", "dtw")  # these two hold features, and vq's can still be edited
            recognizer = small(kind, hop_seconds=0.02)
            recognizer.enroll(takes_of(corpus, "enroll", *voices(1, 2) * few))
            recognizer.save(path, compact=kind != "vq")
            path.with_suffix(".json").write_text(json.dumps(answers(kind)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
