"""Two experiments without spkrec: `peer_script.py codebook_size|ubm_baseline MANIFEST` prints accuracies.

It decodes each file once, computes each kind of features once, and writes no logs, models or figures.
"""

import csv
import json
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import librosa
import numpy as np
import scipy.fft
import soundfile
from peers import FFT, FILTERS, HOP, SIZE, Frames, diffsptk_chain, ubm_peer, vq_peer

Analyze = Callable[[np.ndarray], np.ndarray]
WINDOW = np.hamming(SIZE).astype(np.float32)


def mfcc(order: int, deltas: bool) -> Analyze:
    bank = librosa.filters.mel(sr=16000, n_fft=FFT, n_mels=FILTERS, htk=True, norm=None)

    def analyze(signal: np.ndarray) -> np.ndarray:
        frames = librosa.util.frame(signal, frame_length=SIZE, hop_length=HOP, axis=0) * WINDOW
        power = np.abs(scipy.fft.rfft(frames, FFT)) ** 2
        cepstra = scipy.fft.dct(np.log(power @ bank.T + 1e-10), norm="ortho")[:, 1 : order + 1]
        return np.hstack([cepstra, librosa.feature.delta(cepstra, width=5, axis=0)]) if deltas else cepstra

    return analyze


def prediction(kind: str) -> Analyze:
    import torch

    chain = diffsptk_chain(kind, 12)
    return lambda signal: chain(torch.from_numpy(signal))[:, 1:].numpy()


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The centred and pre-emphasised signal, and the numbers of its frames within 30 dB of the loudest."""
    signal = soundfile.read(path, dtype="float32")[0]
    signal -= signal.mean()
    signal[1:] -= 0.95 * signal[:-1]
    energies = np.square(librosa.util.frame(signal, frame_length=SIZE, hop_length=HOP, axis=0)) @ WINDOW**2
    return signal, np.flatnonzero(energies > energies.max() / 1000)


def main(experiment: str, manifest: Path) -> list[float]:
    with manifest.open(newline="") as file:
        rows = [
            row
            for row in csv.DictReader(file)
            if row["split"] != "background" or experiment == "ubm_baseline"
        ]
    with ThreadPoolExecutor() as pool:
        signals = list(pool.map(read, [manifest.parent / row["path"] for row in rows]))
    speakers = sorted({row["speaker"] for row in rows if row["split"] == "enroll"})
    truth = [speakers.index(row["speaker"]) for row in rows if row["split"] == "test"]

    def corpus(analyze: Analyze) -> Frames:
        background, takes, tests = [], {speaker: [] for speaker in speakers}, []
        for row, (signal, speech) in zip(rows, signals, strict=True):
            places = {"background": background, "enroll": takes.get(row["speaker"]), "test": tests}
            places[row["split"]].append(analyze(signal)[speech])
        return Frames(np.concatenate(background or [[]]), list(takes.values()), tests)

    if experiment == "ubm_baseline":
        results = [ubm_peer(corpus(mfcc(19, deltas=True)))]
    else:
        corpora = map(corpus, [prediction("lpcc"), prediction("lsp"), mfcc(12, deltas=False)])
        results = [vq_peer(data, 2**power) for data in corpora for power in range(8)]
    return [float(np.mean(scores.argmax(1) == truth)) for scores in results]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(main(sys.argv[1], Path(sys.argv[2]))))
