"""The trained backgrounds that come with the package. Each is an ordinary model file with nobody enrolled."""

import copy
import fnmatch
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spkrec.errors import InputError
from spkrec.packing import packable, rounded
from spkrec.recognizer import model_files
from spkrec.recognizer.background import Background
from spkrec.recognizer.gallery import Gallery

FOLDER = Path(__file__).parents[1] / "backgrounds"


def names() -> list[str]:
    """The experiments that have one."""
    return sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def load(name: str) -> Background:
    if name not in names():
        raise InputError(f"only these experiments come with a background: {', '.join(names())}")
    return model_files.load(FOLDER / f"{name}.safetensors").background


def shrunk(background: Background, int8: Sequence[str] = ()) -> Background:
    """With its large tensors rounded to 16 bits, or to 8 where `PART/TENSOR` matches one of the patterns.

    Model files then store them in that many bits. Find thresholds after this, on the scores that users get.
    """
    system = copy.deepcopy(background.system)
    for part in system.parts():
        for name, tensor in part.learnt().items():
            if packable(tensor):
                coarse = any(fnmatch.fnmatch(f"{part.name}/{name}", pattern) for pattern in int8)
                tensor.copy_(rounded(tensor, 8 if coarse else 16))
    return replace(background, system=system)


def save(background: Background, path: Path) -> None:
    model_files.save(Gallery.on(background), path)
