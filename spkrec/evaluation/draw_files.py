"""A job's bootstrap draws on disk, from which a summary compares jobs without reading their scores."""

from pathlib import Path

import numpy as np

from spkrec.evaluation.results import Measures
from spkrec.files import atomic
from spkrec.metrics import Measure
from spkrec.metrics.bootstrap import DRAWS

DRAWS_FILE = "bootstrap.npy"
FIELDS = [("value", "f8"), ("draws", "f8", DRAWS), ("people", "i8"), ("trials", "i8"), ("optimism", "f8")]


def write_draws(measures: Measures, path: Path) -> None:
    rows = [(name, *found) for name, found in measures.items() if found and found.draws is not None]
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.save(file, np.array(rows, [("name", "U100"), *FIELDS]))


def read_draws(path: Path) -> dict[str, Measure]:
    return {name: Measure(*fields) for name, *fields in np.load(path).tolist()}
