"""The facts about an installation that a report of a fault or of a slow run needs."""

import os
import platform
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import av
import soundfile
import torch

from spkrec.kernels.cpu.lsp import _chebyshev_roots
from spkrec.recognizer import shipped

PACKAGES = ("spkrec", "torch", "torchaudio", "triton", "numba", "numpy", "lightning", "hydra-core", "av")


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _kernel_cache() -> dict[str, int]:
    """How many compiled CPU kernels lie in each folder that they are read from."""
    folders = _chebyshev_roots._cache.folders  # all kernels have the same
    return {str(folder): len(list(folder.glob("*.nbc"))) for folder in folders}


def describe_installation() -> dict[str, Any]:
    return {
        "platform": platform.platform(),
        "versions": {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES},
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "instruction_set": torch.backends.cpu.get_cpu_capability(),
        "decoders": {"libsndfile": soundfile.__libsndfile_version__, "FFmpeg": av.ffmpeg_version_info},
        "compiled_kernels": _kernel_cache(),
        "backgrounds": shipped.names(),
        "cuda": torch.version.cuda,
    }
