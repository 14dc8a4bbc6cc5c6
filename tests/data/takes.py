"""Small recordings for the data tests, in any format."""

import io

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


def tone(hz, seconds=1.0, rate=16000):
    return (0.4 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def call(path, **settings):
    """A second of 300 Hz on the first channel and 900 Hz on the second."""
    return write(path, np.stack([tone(300), tone(900)], 1), **settings)


def pitches(waveform, rate=16000):
    """The frequencies of the tones in a waveform, to 100 Hz."""
    spectrum = np.abs(np.fft.rfft(np.asarray(waveform)))
    return {round(peak * rate / len(waveform), -2) for peak in np.flatnonzero(spectrum > spectrum.max() / 2)}


def sphere(path, samples, coding="pcm,embedded-shorten-v2.00"):
    """A SPHERE file of 16-bit `samples` (N, channels), N a multiple of 256, in shorten with no prediction."""
    bits = []

    def rice(value, low):
        bits.append("0" * (value >> low) + "1" + (f"{value % (1 << low):0{low}b}" if low else ""))

    count, channels = samples.shape
    for value in (5, channels, 256, 0, 0, 0):  # the type, channels, block size, order, means, bytes to skip
        rice(value.bit_length(), 2)
        rice(value, value.bit_length())
    header = io.BytesIO()
    soundfile.write(header, samples[:0], 16000, format="WAV")
    rice(9, 2)  # a verbatim block
    rice(44, 5)
    for byte in header.getvalue():
        rice(byte, 8)
    for block in samples.reshape(-1, 256, channels).transpose(0, 2, 1).reshape(-1, 256).tolist():
        rice(0, 2)
        rice(13, 3)
        for sample in block:
            rice(2 * sample if sample >= 0 else 2 * ~sample + 1, 14)
    rice(4, 2)  # the end
    text = "".join(bits)
    text += "0" * (-len(text) % 32)
    fields = (
        f"NIST_1A\n   1024\nchannel_count -i {channels}\nsample_count -i {count}\nsample_rate -i 16000\n"
        f"sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    path.write_bytes(fields.encode().ljust(1024) + b"ajkg\x02" + int(text, 2).to_bytes(len(text) // 8))
    return path
