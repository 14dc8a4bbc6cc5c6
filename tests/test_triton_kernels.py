"""Each Triton kernel against its torch form in float64, and compiled for an H100.

Triton chooses its interpreter on import, so without a GPU the comparisons run in a child process.
"""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from spkrec.diagnosis.cases import KERNELS
from spkrec.diagnosis.checks import compare
from spkrec.kernels.verdicts import interpreted

triton = pytest.importorskip("triton")

INTERPRETED = interpreted()
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
SHARED_MEMORY = 227 * 1024  # the most that one program may use on sm_90
CASES = [(kernel, sizes) for kernel in KERNELS.values() for sizes in kernel.awkward]
each_case = pytest.mark.parametrize(
    ("kernel", "sizes"), CASES, ids=[f"{k.name}{sizes}" for k, sizes in CASES]
)


@pytest.mark.skipif(not INTERPRETED and DEVICE == "cpu", reason="runs in the child process")
@each_case
def test_kernel_matches_the_torch_form(kernel, sizes):
    compare(kernel, sizes, torch.device(DEVICE))


@pytest.mark.skipif(INTERPRETED, reason="this is the child process")
def test_kernels_under_the_interpreter():
    if triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.skip("the interpreter of Triton 3.6 cannot run loops under NumPy 2.4")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "matches"]
    child = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert child.returncode == 0 and f"{len(CASES)} passed" in child.stdout, child.stdout + child.stderr


@pytest.mark.skipif(INTERPRETED or DEVICE == "cuda", reason="needs the compiler; a card compiles for itself")
@each_case
def test_kernel_compiles_for_sm_90(kernel, sizes, monkeypatch):
    """A stand-in for the driver lets Triton specialise on the real arguments, as a launch would."""
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda device: 0, get_current_target=lambda: target
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    compiled = []

    def compile_only(function, programs, *arguments, **constants):
        compiled.append(function.warmup(*arguments, grid=(programs,), **constants))

    monkeypatch.setattr(kernel.kernel_module, "launch", compile_only)
    getattr(kernel.kernel_module, kernel.name)(*kernel.arguments(sizes))
    assert compiled
    assert all(binary.asm["cubin"] and binary.metadata.shared <= SHARED_MEMORY for binary in compiled)


def test_a_launch_moves_indices_on_the_cpu_to_the_device():
    """The torch forms take them, and Triton refuses them on a card. The meta device stands in for one."""
    from spkrec.kernels.cuda.tiles import launch

    received = []
    kernel = {(3,): lambda *arguments: received.extend(arguments)}  # indexed by its grid, as Triton's are
    frames = torch.empty(2, 5, device="meta")
    launch(kernel, 3, frames, torch.tensor([[0, 1], [1, 1]]).T, 5)
    assert received[0] is frames and received[2] == 5
    assert received[1].is_meta and received[1].is_contiguous()
