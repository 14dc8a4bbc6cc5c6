"""Print the time and peak memory of spkrec and its peers as a Markdown table."""

import argparse
import itertools
import os
import platform
import sys
import warnings
from importlib.metadata import version

import algorithms
import commands
import front_ends
import networks
import speaker_models
import torch
import vectors
from harness import HEADER

# A case takes a device and yields its races, smallest first.
CASES = {
    name: case
    for module in (front_ends, algorithms, speaker_models, vectors, networks, commands)
    for name, case in module.CASES.items()
}
PACKAGES = (
    "torch torchaudio numba scikit-learn faiss-cpu hmmlearn librosa diffsptk "
    "opencv-python-headless speechbrain"
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--small", action="store_true", help="only the smallest input of each case")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no case is called {min(unknown)}; choose from {', '.join(CASES)}")
    warnings.simplefilter("ignore")  # peers that are held to a number of iterations say so every time
    torch.backends.cuda.matmul.allow_tf32 = False  # importing SpeechBrain turns it on, for every case

    hardware = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} cores"
    settings = [("cpu", "auto")]
    if torch.cuda.is_available():
        hardware += f", {torch.cuda.get_device_name()}"
        settings += [("cuda", "torch"), ("cuda", "triton")]
    print(f"{hardware}; {', '.join(f'{name} {version(name)}' for name in PACKAGES.split())}.\n\n{HEADER}")

    disagreements = 0
    for name, (place, backend) in itertools.product(arguments.cases or CASES, settings):
        torch.manual_seed(0)
        device, label = torch.device(place), place if backend == "auto" else f"{place}, {backend}"
        os.environ["SPKREC_KERNELS"] = backend  # whole commands inherit it
        for race in itertools.islice(CASES[name](device), 1 if arguments.small else None):
            for agrees, row in race.rows(device, label):
                print(row, flush=True)
                disagreements += not agrees
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
