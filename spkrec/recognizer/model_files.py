"""What a model file holds: a background, and the gallery on it, which may be empty.

Tensors are named by the part that they belong to, so the names outlive changes in how modules nest:

    background/PART/NAME    what a front end, step, model or cohort has learnt
    gallery/PART/NAME       the entries' rows
    thresholds/NAME         the background's (`given.`) and the gallery's (`own.`)
    trained_on/NAME         numbers that stand for the background's people and recordings
    takes/NAME              the front ends' streams of the enrolment takes, unless it was exported
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spkrec.buffers import under
from spkrec.component import build
from spkrec.data.extraction import describe_columns
from spkrec.data.takes import Take, Takes
from spkrec.errors import InputError
from spkrec.recognizer.background import Background
from spkrec.recognizer.format1 import migrate
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.system import System
from spkrec.storage import read_model, write_model

MODEL_FILE = "model.safetensors"  # in a run's folder
BY_ENTRY = ("flaws", "own_scores")  # a gallery's mappings, which are stored as lists in the entries' order


def save(gallery: Gallery, path: Path, like: Path | None = None) -> None:
    """A new file gets the permissions of the file `like`."""
    system, background, takes = gallery.system, gallery.background, gallery.takes
    groups = {f"background/{part.name}/": part.learnt() for part in system.parts()}
    groups["gallery/"] = system.model.rows()
    groups["thresholds/"] = system.decision.state_dict()
    groups["trained_on/"] = {
        "people": _numbers(background.people),
        "recordings": _numbers(background.recordings),
    }
    groups["takes/"] = takes.tensors() if takes else {}
    description = {
        "spec": system.spec(),
        "pooled": background.pooled,
        "entries": gallery.entries,
        "takes": takes and takes.rows,
        "min_frames": gallery.min_frames,
        "synthetic": gallery.synthetic,
        **{name: [getattr(gallery, name).get(entry) for entry in gallery.entries] for name in BY_ENTRY},
        "measured": gallery.measured,
        "no_threshold": gallery.no_threshold,
    }
    tensors = {prefix + name: tensor for prefix, group in groups.items() for name, tensor in group.items()}
    write_model(path, description, tensors, like)


def load(path: Path, donor: System | None = None) -> Gallery:
    """`donor` lends any plain torch modules, which a file describes but cannot rebuild."""
    version, description, tensors = read_model(path)
    try:
        if version == 1:
            description, tensors = migrate(description, tensors, donor)
        return _gallery(description, tensors, donor)
    except (ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} cannot be loaded: {' '.join(str(error).split())[:300]}") from error


def load_run(path: Path, donor: System | None = None) -> Gallery:
    """From a model file, or from the folder of a run."""
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise InputError(
            f"{path} has no {MODEL_FILE}; give the folder of a finished run, or of a sweep's job"
        )
    return load(path / MODEL_FILE if path.is_dir() else path, donor)


def _gallery(description: dict[str, Any], tensors: dict[str, Tensor], donor: System | None) -> Gallery:
    system = build(description["spec"], donor)
    if not isinstance(system, System):
        raise InputError("it describes no system")
    for part in system.parts():
        part.module.load_state_dict(under(f"background/{part.name}/", tensors))
    system.decision.load_state_dict(under("thresholds/", tensors))
    enrolled = system.with_rows(under("gallery/", tensors))
    entries = [tuple(entry) for entry in description["entries"]]
    if len(entries) != enrolled.model.size:
        raise InputError(f"it has {len(entries)} names for {enrolled.model.size} entries")
    system.decision.own.clear()
    people, recordings = (
        frozenset(tensors[f"trained_on/{name}"].tolist()) for name in ("people", "recordings")
    )
    background = Background(system, description["pooled"], description["synthetic"], people, recordings)
    takes = None
    if description["takes"] is not None:
        columns = describe_columns(dict(system.front_ends.items()))
        takes = Takes.from_tensors(
            [Take(*row) for row in description["takes"]], under("takes/", tensors), columns
        )
    facts = {name: description[name] for name in ("min_frames", "synthetic", "measured", "no_threshold")}
    for name in BY_ENTRY:
        listed = zip(entries, description[name], strict=True)
        facts[name] = {entry: value for entry, value in listed if value is not None}
    return Gallery(background, enrolled, entries, takes, **facts)


def _numbers(numbers: frozenset[int]) -> Tensor:
    return torch.tensor(sorted(numbers), dtype=torch.long)
