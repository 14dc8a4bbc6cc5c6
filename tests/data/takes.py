"""Small recordings for the data tests, in any format."""

import av
import numpy as np
import soundfile

from spkrec.data.synthetic.phones import articulate, draw_phones
from spkrec.data.synthetic.voices import Voice


def speech(seed=0, seconds=1.0):
    rng = np.random.default_rng(seed)
    samples = Voice.draw(rng).speak(rng, articulate(rng, draw_phones(rng, seconds), seconds + 0.02))
    return samples[: round(seconds * 16000)].astype(np.float32)


def write(path, samples, rate=16000, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **settings)
    return path


def encode(path, samples, codec, rate=16000, options=None, offset=0):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, round(offset * rate)
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def speaker_tree(root, speakers=("ann", "bob"), takes=4):
    """Writes `takes` different takes for each speaker, and returns (relative path, speaker) rows."""
    rows = [(f"{speaker}/{take}.wav", speaker) for speaker in speakers for take in range(takes)]
    for seed, (name, _) in enumerate(rows):
        write(root / name, speech(seed))
    return rows
