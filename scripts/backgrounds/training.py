"""Training a shipped background."""

from dataclasses import replace

from backgrounds.sources import Rows
from spkrec.component import build
from spkrec.data.takes import Takes
from spkrec.models import Cosine
from spkrec.recognizer import System, shipped
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.streams import extract
from spkrec.scoring import Normalized


def _takes(system: System, rows: Rows) -> Takes:
    """Under names that no user will choose, since a cohort leaves out whoever has the claimed name."""
    rows = [replace(row, speaker=f"background/{row.speaker}", split="background") for row in rows]
    return extract(system, rows, copied=range(len(rows)))


def _only_stream(system: System, stream: str) -> System:
    """The front end and the steps of one stream, under a model that learns nothing."""
    steps = {name: step for name, step in system.steps.items() if step.stream == stream}
    return System(front_ends={stream: system.front_ends[stream]}, steps=steps, model=Cosine(stream=stream))


def _fitted(system: System, rows: Rows, given: Background | None) -> Background:
    return Background.fit(system, _takes(system, rows), Fitter(), given)


def train(spec: dict, rows: Rows, cohort: Rows | None, stream_rows: tuple[str, Rows] | None) -> Background:
    """Fitted on `rows`, with `cohort` enrolled as its cohort, and rounded as its file will be.

    `stream_rows` names a stream whose steps are fitted on other rows.
    """
    system, given = build(spec), None
    if stream_rows:
        stream, own_rows = stream_rows
        given = _fitted(_only_stream(system, stream), own_rows, None)
    if cohort is None:
        return shipped.shrunk(_fitted(system, rows, given))
    assert isinstance(system.model, Normalized)
    given = _fitted(replace(system, model=system.model.model), rows, given)
    return shipped.shrunk(_fitted(system, cohort, given), int8=["model.cohort/*"])
