"""Time and peak memory of a vector system on a stand-in of VoxCeleb1-E's shape.

    python scripts/benchmarks/large_list.py [SHARE]

It has that list's 1,251 speakers, 145,000 recordings and 580,000 trials, or this share of the last two. The
recordings are half a second of coloured noise at 4 kHz, so the time goes into all that grows with their
number and not with their length. The vectors are supervectors of 256 values, under LDA and PLDA.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from spkrec.cli import main

SPEAKERS, RECORDINGS, TRIALS, BACKGROUND = 1251, 145_000, 580_000, 100
RATE, SECONDS = 4000, 0.5


def write_corpus(folder: Path, share: float) -> None:
    """Each speaker's recordings are spans of one file."""
    rng, takes = np.random.default_rng(0), max(round(share * RECORDINGS / SPEAKERS), 2)
    with (folder / "list.csv").open("w") as file:
        print("path,speaker,start,end", file=file)
        for speaker in range(SPEAKERS + BACKGROUND):
            noise = np.convolve(rng.normal(size=round(takes * SECONDS * RATE)), rng.normal(size=8), "same")
            soundfile.write(folder / f"{speaker}.wav", noise / 40, RATE)
            for take in range(takes):
                print(f"{speaker}.wav,id{speaker},{take * SECONDS:g},{(take + 1) * SECONDS:g}", file=file)

    def name(speaker: int, take: int) -> str:
        return f"{speaker}.wav@{take * SECONDS:g}-{(take + 1) * SECONDS:g}"

    with (folder / "trials.txt").open("w") as file:
        for trial in range(round(share * TRIALS)):
            speaker, take = divmod(trial // 4 % (SPEAKERS * takes), takes)
            other = speaker if trial % 2 else (speaker + rng.integers(1, SPEAKERS)) % SPEAKERS
            print(
                trial % 2,
                name(speaker, take),
                name(other, (take + rng.integers(1, takes)) % takes),
                file=file,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus(folder, float(sys.argv[1]) if sys.argv[1:] else 1.0)
        data = [f"data.path={folder / 'list.csv'}", f"data.trials={folder / 'trials.txt'}"]
        signal = [f"channel.sample_rate={RATE}", "features.order=16", "features.filters=20"]
        system = ["steps=[supervector,lda,length_norm]", "steps.supervector.components=16", "model=plda"]
        places = [f"cache_dir={folder}", f"hydra.run.dir={folder / 'run'}", "trainer.accelerator=cpu"]
        started = time.perf_counter()
        status = main(["run", *data, *signal, *system, "steps.lda.size=90", *places])
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{seconds:.0f} s, peak memory {peak / 1e6:,.0f} MB")
    sys.exit(status)
