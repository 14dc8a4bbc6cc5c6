"""Count what a whole run would ask of a GPU, with no GPU. Each argument is one run's overrides.

The run is made on a pretended card, so it takes the torch forms, with a card's chunk sizes.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spkrec import kernels
from spkrec.cli import main as spkrec
from spkrec.diagnosis.cases import KERNELS

sys.path.append(str(Path(__file__).parents[1] / "tests" / "runs"))
from pretended_cards import place, pretended_cards, tensors

SETUPS = ["model=mlp", "model=hmm", "features=lsp model=vq"]
COLUMNS = ["operations", "launches", "reads", "uploads"]
# The host needs a value from the card: the result, the result's size, or whether it failed.
READING = {
    *("_local_scalar_dense", "equal", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
    *("nonzero", "masked_select", "bincount", "repeat_interleave", "_unique2", "unique_consecutive"),
}
NO_WORK = {"empty", "empty_like", "new_empty", "empty_strided", "_unsafe_view", "_local_scalar_dense"}


class Operations(TorchDispatchMode):
    """Counts the calls of torch's operators on a card, and those of them that are more than views."""

    def __init__(self, cards, by_function):
        super().__init__()
        self.cards, self.by_function, self.counts = cards, by_function, Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if self.cards.working:
            name = operator.overloadpacket.__name__
            masked = name.startswith(("index", "_index_put")) and any(
                index.dtype == torch.bool for index in tensors(args[1:2])
            )
            self.add("operations")
            if not operator.is_view and name not in NO_WORK:
                self.add("launches")
            if name in READING or masked:
                self.add("reads")
        return operator(*args, **(kwargs or {}))

    def add(self, column):
        self.counts[column] += 1
        if self.by_function:
            frames = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
            caller = next(
                code for code in frames if f"{Path(kernels.__file__).parents[1]}" in code.co_filename
            )
            self.counts[column, f"{Path(caller.co_filename).stem}.{caller.co_qualname}"] += 1


def pretend_kernel(kernel):
    """Its wrapper runs and is counted, with an operation for each launch. The CPU gives the result."""
    wrapper = getattr(kernel.kernel_module, kernel.name)

    def launch(function, programs, *arguments, **constants):
        inputs = [tensor.contiguous() for tensor in tensors(arguments)]
        inputs[0].new_zeros(())  # one operation, in the launch's place

    def call(*arguments):
        if wrapper(*arguments) is NotImplemented:
            return NotImplemented
        with torch._C.DisableTorchFunction(), kernels.use(frozenset()):
            result = kernel.primitive(*arguments)
            for tensor in tensors([result]):
                tensor.untyped_storage().card = place(arguments[0])
        return result

    kernel.kernel_module.launch = launch
    setattr(kernel.kernel_module, kernel.name, call)


def count(setup, by_function=False):
    with tempfile.TemporaryDirectory() as folder, pretended_cards(1) as cards:
        words = ["run", *setup.split(), "figures=false", f"cache_dir={folder}/c", f"hydra.run.dir={folder}/r"]
        with Operations(cards, by_function) as seen, contextlib.redirect_stdout(io.StringIO()):
            if spkrec(words):
                sys.exit(1)
    return seen.counts + Counter(reads=cards.downloads, uploads=cards.uploads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", default=SETUPS)
    parser.add_argument("--by-function", action="store_true", help="also list where the counts come from")
    parser.add_argument(
        "--triton", action="store_true", help="as if `spkrec doctor` had approved every kernel"
    )
    options = parser.parse_args()
    if options.triton:
        for kernel in KERNELS.values():
            pretend_kernel(kernel)
    print(f"| run | {' | '.join(COLUMNS)} |\n| --- |{' ---: |' * len(COLUMNS)}")
    for setup in options.setups:
        with kernels.use("triton" if options.triton else "torch"):
            counts = count(setup, options.by_function)
        print(f"| `{setup}` | {' | '.join(f'{counts[column]:,}' for column in COLUMNS)} |", flush=True)
        for key, number in counts.most_common():
            if isinstance(key, tuple) and key[0] != "launches" and number > counts[key[0]] / 100:
                print(f"{number:>10,} {key[0]} in {key[1]}")


if __name__ == "__main__":
    main()
