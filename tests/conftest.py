import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from hypothesis import settings

from spkrec.data import load_corpus
from spkrec.data.synthetic import load_synthetic

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


SEED = int(os.environ.get("SPKREC_TEST_SEED", 0))  # others show whether a test passes by luck


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(SEED)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def corpora():
    if "SPKREC_CORPORA" not in os.environ:
        pytest.skip("SPKREC_CORPORA is not set")
    return Path(os.environ["SPKREC_CORPORA"])


@pytest.fixture(scope="session")
def distinct_voices():
    """Makes a synthetic corpus that any working model gets right: each speaker has their own resonances."""

    def make(folder, seed, **sizes):
        seed += 100 * SEED
        plain = load_synthetic(folder / "plain", seed=seed, **sizes)
        root = shutil.copytree(plain.recordings[0].source.parents[1], folder / "distinct")
        for number, speaker in enumerate(sorted({row.speaker for row in plain.recordings})):
            gains_db = np.random.default_rng([seed, number]).choice([-12, 12], 16)
            taps = scipy.signal.firwin2(129, np.linspace(0, 1, 16), 10 ** (gains_db / 20))
            for path in (root / speaker).iterdir():
                samples, rate = soundfile.read(path)
                coloured = np.convolve(samples, taps, "same")
                soundfile.write(path, 0.5 * coloured / abs(coloured).max(), rate)
        return load_corpus(root / "manifest.csv", seed=0)

    return make
