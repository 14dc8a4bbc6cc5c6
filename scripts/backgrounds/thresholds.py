"""Thresholds that hold on every corpus."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from backgrounds.corpora import Corpora, Trials
from backgrounds.sources import Rows, first_takes
from spkrec.buffers import under
from spkrec.data.takes import Takes
from spkrec.recognizer.background import Background
from spkrec.recognizer.fitter import Fitter
from spkrec.recognizer.gallery import Gallery
from spkrec.recognizer.held_out import score_by_kind, with_thresholds
from spkrec.recognizer.streams import extract, gate_setters
from spkrec.scoring.decision import Evidence

BY_CORPUS = "corpus/"  # how the names of the corpora's own curves start


@dataclass(frozen=True)
class Thresholds:
    curves: dict[str, Tensor]  # for the score and each gate, over decision.RATES
    trials: int

    def raised(self, headroom: float) -> "Thresholds":
        return replace(self, curves=self.curves | {"score": self.curves["score"] + headroom})


def strictest(found: Iterable[Thresholds]) -> Thresholds:
    curves: dict[str, Tensor] = {}
    trials = 0
    for one in found:
        curves |= {name: curve.maximum(curves.get(name, curve)) for name, curve in one.curves.items()}
        trials += one.trials
    return Thresholds(curves, trials)


def enrolled(background: Background, rows: Rows) -> Gallery:
    """As `enroll` would, with the set-up's copies of each take."""
    return Gallery.on(background).add(extract(background.system, rows, copied=range(len(rows))), Fitter())


def _found_on(gallery: Gallery, tests: Takes) -> Thresholds:
    decision = gallery.system.decision
    decision.margin = 0.0  # the strictest corpus is the margin
    evidence = Evidence(score_by_kind(gallery, tests), len(tests.people()))
    decision.fit(evidence)
    names = ["score", *(gate.part for gate in decision.gates)]
    return Thresholds(
        {name: decision.own[name] for name in names if name in decision.own}, evidence.impostor_trials
    )


def _on_trials(background: Background, trials: Trials) -> Thresholds:
    """For entries of one take, as in `spkrec match`, and of all."""
    tests = extract(background.system, trials.tests)
    enrolments = [first_takes(trials.enrolment, 1), trials.enrolment]
    return strictest(_found_on(enrolled(background, rows), tests) for rows in enrolments)


def by_corpus(background: Background, corpora: Corpora, headroom: float) -> dict[str, Thresholds]:
    """`background` has no thresholds yet."""
    return {
        name: strictest(_on_trials(background, trials) for trials in conditions).raised(headroom)
        for name, conditions in corpora.items()
    }


def against_dubbing(background: Background, filmed: Rows) -> dict[str, Tensor]:
    """The curves of the gates that edited video sets, as `enroll` would find them for these takes."""
    system = background.system
    if not (edited := gate_setters(system, filmed)).rows:
        return {}
    takes = extract(system, filmed, copied=range(len(filmed))) + edited
    own = with_thresholds(Gallery.on(background).add(takes, Fitter()), Fitter()).system.decision.own
    kinds = {take.variant for take in edited.rows}
    parts = [gate.part for gate in system.decision.gates if kinds & set(gate.against)]
    return {part: own[part] for part in parts if part in own}  # a model may stop short of the lips


def _with(background: Background, tensors: dict[str, Tensor]) -> Background:
    system = background.system.with_rows({})
    system.decision.given.set(**tensors)
    return replace(background, system=system)


def with_strictest(
    background: Background, found: dict[str, Thresholds], gates: dict[str, Tensor]
) -> Background:
    """It keeps each corpus's curve too, so that one can be left out later."""
    overall = strictest(found.values())
    counts = {"trials": torch.tensor(overall.trials), "conditions": torch.tensor(len(found))}
    each = {BY_CORPUS + corpus: own.curves["score"] for corpus, own in found.items()}
    return _with(background, overall.curves | gates | counts | each)


def from_corpora(background: Background, wanted: Callable[[str], bool]) -> Background:
    """With the threshold that only the wanted corpora would have set."""
    each = under(BY_CORPUS, background.system.decision.given.tensors())
    curves = [curve for corpus, curve in each.items() if wanted(corpus)]
    return _with(background, {"score": torch.stack(curves).amax(0)})
