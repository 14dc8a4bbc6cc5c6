"""Training a shipped background."""

from dataclasses import replace

from backgrounds.sources import Rows
from spkrec.component import build
from spkrec.data.takes import Takes
from spkrec.recognizer import System, shipped
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.streams import extract
from spkrec.scoring import Normalized


def _takes(system: System, rows: Rows) -> Takes:
    """Under names that no user will choose, since a cohort leaves out whoever has the claimed name."""
    rows = [replace(row, speaker=f"background/{row.speaker}", split="background") for row in rows]
    return extract(system, rows, copied=range(len(rows)))


def train(spec: dict, rows: Rows, cohort: Rows | None = None) -> Background:
    """Fitted on `rows`, with `cohort` enrolled as its cohort, and rounded as its file will be."""
    system = build(spec)
    if cohort is None:
        return shipped.shrunk(Background.fit(system, _takes(system, rows), Fitter()))
    assert isinstance(system.model, Normalized)
    inner = replace(system, model=system.model.model)
    given = Background.fit(inner, _takes(system, rows), Fitter())
    background = Background.fit(system, _takes(system, cohort), Fitter(), given)
    return shipped.shrunk(background, int8=["model.cohort/*"])
