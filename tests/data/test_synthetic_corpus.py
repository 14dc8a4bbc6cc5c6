from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from spkrec.data import load_corpus
from spkrec.data.audio import read_audio
from spkrec.data.containers import open_container
from spkrec.data.synthetic import corpus as writer
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError
from spkrec.features import MFCC
from spkrec.functional import lbg

SMALL = {"speakers": 2, "background_speakers": 1, "takes": 4, "seconds": 1.0}


def features(recordings):
    return MFCC()(torch.stack([read_audio(recording, 16000) for recording in recordings]))


def test_the_seed_decides_the_corpus_and_it_says_that_it_is_synthetic(tmp_path):
    first, again, other = (load_synthetic(tmp_path / str(i), seed=i // 2, **SMALL) for i in range(3))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    assert Counter(recording.split for recording in first.recordings) == {
        "enroll": 6,
        "test": 2,
        "background": 4,
    }
    folder = first.recordings[0].source.parents[1]
    assert first.synthetic and load_corpus(folder, seed=0).synthetic
    (folder / "SYNTHETIC").rename(tmp_path / "0/SYNTHETIC")
    assert load_corpus(folder, seed=0).synthetic
    assert not load_corpus(folder / "manifest.csv", seed=0).synthetic


def test_it_is_written_once_by_jobs_at_once_even_after_a_failure(tmp_path, monkeypatch):
    calls, real = [], writer._write_corpus

    def fail_once(folder, settings):
        calls.append(real(folder, settings))
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(writer, "_write_corpus", fail_once)
    with pytest.raises(KeyboardInterrupt):
        load_synthetic(tmp_path, seed=0, **SMALL)
    with ThreadPoolExecutor(3) as pool:
        prints = set(pool.map(lambda _: load_synthetic(tmp_path, seed=0, **SMALL).fingerprint(), range(3)))
    assert len(prints) == 1 and len(calls) == 2


def test_larger_codebooks_identify_better(tmp_path):
    corpus = load_synthetic(tmp_path, seed=0, background_speakers=0)
    frames, counts = features(corpus.split("enroll"))
    pooled = frames[:, : counts.min()].reshape(20, -1, frames.shape[2])
    tests = [take[:count] for take, count in zip(*features(corpus.split("test")), strict=True)]
    accuracies = []
    for size in (1, 8, 64):
        codebooks = lbg(pooled, size=size)
        guesses = [torch.cdist(test[None], codebooks).amin(2).square().mean(1).argmin() for test in tests]
        accuracies.append(float((torch.stack(guesses) == torch.arange(60) // 3).float().mean()))
    assert 0.2 < accuracies[0] < accuracies[1] - 0.1 < accuracies[2] - 0.2 and 0.85 < accuracies[2] < 1


def test_takes_of_a_password_are_alike(tmp_path):
    corpus = load_synthetic(tmp_path, seed=0, phrases=3, **SMALL)
    assert set(Counter(recording.entry for recording in corpus.split("enroll")).values()) == {3}
    assert {recording.phrase for recording in corpus.split("background")} == {
        "phrase01",
        "phrase02",
        "phrase03",
    }
    tests, templates = (
        [take[:count] for take, count in zip(*features(rows), strict=True)]
        for rows in (corpus.split("test"), corpus.split("enroll"))
    )
    for recording, test in zip(corpus.split("test"), tests, strict=True):
        nearest = np.argmin([torch.cdist(test, template).amin(1).mean() for template in templates])
        assert corpus.split("enroll")[nearest].phrase == recording.phrase


def test_the_mouth_opens_with_the_voice(tmp_path):
    recording = load_synthetic(
        tmp_path, seed=0, video=True, speakers=1, background_speakers=0, takes=2
    ).recordings[0]
    with open_container(recording.source) as container:
        images = np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
    assert images.shape == (50, 120, 160)
    dark = (images[:, 72:104, 60:100] < 50).sum((1, 2))
    loudness = read_audio(recording, 16000).roll(320).reshape(50, -1).std(1).numpy()
    agreement = [np.corrcoef(np.roll(dark, shift), loudness)[0, 1] for shift in range(-5, 6)]
    assert np.argmax(agreement) == 5 and agreement[5] > 0.7


def test_impossible_settings_write_nothing(tmp_path):
    with pytest.raises(InputError, match="takes: expected `int` >= 2"):
        load_synthetic(tmp_path, seed=0, takes=1)
    assert not list(tmp_path.iterdir())
