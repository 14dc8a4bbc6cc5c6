"""`spkrec doctor --json` on small cases, with kernels that win, lose, err, crash and hang.

Run it with TRITON_INTERPRET=1. The interpreter loses every race, so the winner's time is forged.
"""

import os
import signal
import sys
import time
from dataclasses import replace

from spkrec.cli import doctor, main
from spkrec.diagnosis import checks
from spkrec.diagnosis.cases import KERNELS
from spkrec.diagnosis.children import in_child

FATES = {
    "cell_moments": "wins",
    "chebyshev_roots": "loses",
    "forward_lattice": "errs",
    "moments": "crashes",
    "best_paths": "hangs",
}


def try_rigged(kernel, device):
    fate, real = FATES[kernel.name], getattr(kernel.kernel_module, kernel.name)
    if fate == "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "hangs":
        time.sleep(600)
    if fate == "errs":
        setattr(kernel.kernel_module, kernel.name, lambda *arguments: real(*arguments) + 0.001)
    seconds = checks.try_kernel(kernel, device)
    return seconds | {"torch_seconds": 1000.0} if fate == "wins" else seconds


def impatient(function, *arguments, seconds):
    hangs = function is try_rigged and FATES[arguments[0].name] == "hangs"
    return in_child(function, *arguments, seconds=1 if hangs else seconds)


if __name__ == "__main__":
    smallest = {name: KERNELS[name].awkward[-1] for name in FATES}
    doctor.KERNELS = {
        name: replace(KERNELS[name], awkward=[case], typical=case) for name, case in smallest.items()
    }
    doctor.SETUPS = ["data.speakers=3 data.takes=3 data.background_speakers=0 data.seconds=0.6 model.codes=1"]
    doctor.try_kernel, doctor.in_child = try_rigged, impatient
    sys.exit(main(["doctor", "--json"]))
