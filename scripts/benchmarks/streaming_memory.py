"""Peak memory of a GMM-UBM run on HOURS of features: python scripts/benchmarks/streaming_memory.py HOURS

The recordings are distinct 10 s spans of one file of noise, and the front end only copies samples, so that
the time goes into the cache, training and scoring. An hour takes 56 MB in the temporary folder.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from torch import Tensor

from spkrec.cli import main
from spkrec.features.base import ShortTime

RATE, SECONDS, SPEAKERS = 4000, 10, 20


class Samples(ShortTime):
    def analyze(self, waveforms: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        frames = waveforms.unfold(1, self.frame_size, self.hop)
        return frames[..., : self.order], frames[..., 0].square()


def write_corpus(folder: Path, hours: float) -> Path:
    """Half is the background, a tenth is enrolled, and the rest is tested."""
    count = round(hours * 3600 / SECONDS)
    noise = np.random.default_rng(0).integers(-9000, 9000, SECONDS * RATE + count + RATE, dtype=np.int16)
    soundfile.write(folder / "noise.wav", noise, RATE)
    splits = ["enroll"] + ["test"] * 4 + ["background"] * 5
    with (folder / "list.csv").open("w") as file:
        print("path,speaker,split,start,end", file=file)
        for row in range(count):
            split, start = splits[row % 10], row / RATE
            speaker = f"{'other' if split == 'background' else 'voice'}{row // 10 % SPEAKERS}"
            print("noise.wav", speaker, split, start, start + SECONDS, sep=",", file=file)
    return folder / "list.csv"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = [f"data.path={write_corpus(folder, float(sys.argv[1]))}", "data.allow_overlap=true"]
        features = ["features=lsp", "features._target_=__main__.Samples", "features.order=38"]
        signal = ["features.silence_db=null", f"channel.sample_rate={RATE}"]
        model = ["model=gmm_ubm", "model.components=8", "model.iterations=2", "decision.false_accept=null"]
        places = [f"cache_dir={folder}", f"hydra.run.dir={folder / 'run'}", "trainer.accelerator=cpu"]
        status = main(["run", *data, *features, *signal, *model, *places, "figures=false"])
        cached = sum(path.stat().st_size for path in folder.glob("features/*"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{sys.argv[1]} hours: {cached / 1e6:,.0f} MB of features, peak memory {peak / 1e6:,.0f} MB")
    sys.exit(status)
