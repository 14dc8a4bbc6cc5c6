"""From scores to decisions: thresholds for a stated false-accept rate, gates, and calibration."""

import math
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.component import Buffers, Component, Fraction, NonNegative, Positive
from spkrec.metrics import fit_linear_calibration
from spkrec.models.base import Gate

RATES = 10 ** (-torch.arange(181, dtype=torch.float64) / 20)  # thresholds are stored for each of these
MIN_IMPOSTORS = 5  # people
TAIL_SPEAKERS = 10  # fewer show where impostors' scores lie, but one alike pair decides their tail
CAUTION = 100  # how much lower a rate is aimed at where other people, recorded elsewhere, set the threshold
UNDISCOUNTED = "undiscounted"  # in evidence, the part that has the scores before entries' surcharges come off

Value = TypeVar("Value", Tensor, float)


@dataclass(frozen=True)
class Evidence:
    """Held-out trials: none of their recordings trained the model that scored them."""

    scores: dict[str, Scores]  # by kind of trial
    impostors: int  # people

    @property
    def impostor_trials(self) -> int:
        return sum(int(s.valid.sum()) for kind, s in self.scores.items() if kind.startswith("impostor"))


def thresholds_by_rate(scores: Tensor) -> Tensor:
    """For each of RATES, a threshold that this share of such scores exceeds.

    Past the data, the upper tail goes on as an exponential. That overstates a Gaussian's, which is safe.
    """
    ordered = scores.double().sort(descending=True).values.cpu()
    observed = ordered[(RATES * len(ordered) - 1).clamp(min=0).long()]
    tail = max(len(ordered) // 20, math.isqrt(len(ordered)))  # the highest scores, which it is fitted to
    foot = ordered[min(tail, len(ordered) - 1)]
    fitted = foot + (ordered[:tail] - foot).mean() * (tail / len(ordered) / RATES).log()
    return torch.maximum(observed, fitted.where(tail / len(ordered) > RATES, -torch.inf))


def _at(thresholds: Tensor, rate: float) -> float:
    return float(thresholds[min(math.ceil(-20 * math.log10(rate) - 1e-9), len(RATES) - 1)])


class Decision(Component):
    """Accepts a trial whose score is above the threshold and whose parts pass their gates."""

    false_accept: Fraction | None = 0.01  # None sets no threshold, which saves the time of finding one
    margin: NonNegative = 30.0  # with this many impostors, the rate aimed at is half the rate stated
    calibrate: bool = False  # turns scores into log-likelihood ratios
    piece_seconds: Positive = 4.0  # of speech; longer takes are judged in pieces of this length
    # Takes that are very alike share a microphone or a room, and a stranger there scores high too. So an
    # entry's threshold rises by this share of what its takes score against each other, above the floor.
    own_weight: NonNegative = 0.0
    own_floor: float = 0.0
    own_ceiling: float | None = None  # of that score, so that repeated takes lock nobody out

    def setup(self) -> None:
        # The background's thresholds and the gallery's, of which the stricter count. Each has a curve over
        # RATES for the score and for every gate, and the numbers of `trials` and `people` behind them.
        # `conditions` counts the corpora that a shipped threshold holds on, and `foreign` asks for CAUTION.
        self.given, self.own = Buffers(), Buffers()
        self.gates: list[Gate] = []  # the model's, which the system that holds both puts here

    def shortfall(self, evidence: Evidence) -> str | None:
        """Why this evidence cannot support the false-accept rate, if it cannot."""
        if evidence.impostors < MIN_IMPOSTORS:
            return (
                f"finding one takes {MIN_IMPOSTORS} speakers, not {evidence.impostors}; "
                "enrol more, add background rows to the manifest, or start --from a run"
            )
        if evidence.impostor_trials < (needed := math.ceil(1 / (self.false_accept or 1))):
            return (
                f"a false-accept rate of {self.false_accept} needs {needed} impostor trials, and the data "
                f"give {evidence.impostor_trials}; enrol more takes or speakers, or allow a higher rate"
            )
        return None

    def can_use(self, evidence: Evidence) -> bool:
        return not self.shortfall(evidence) and (not self.calibrate or "target" in evidence.scores)

    def fit(self, evidence: Evidence) -> None:
        def curve(values: list[Tensor]) -> Tensor | None:
            """The strictest over kinds of trial, so that the rate holds for each."""
            curves = [thresholds_by_rate(v[v.isfinite()]) for v in values if v.isfinite().sum() >= 2]
            return torch.stack(curves).amax(0) if curves else None

        def part(name: str, prefixes: tuple[str, ...]) -> list[Tensor]:
            chosen = [
                s for kind, s in evidence.scores.items() if kind.startswith(prefixes) and name in s.parts
            ]
            return [s.parts[name][s.valid] for s in chosen]

        self.own.clear()
        wrong = [kind for kind in evidence.scores if kind.startswith(("impostor", "target_wrong"))]
        curves = {gate.part: curve(part(gate.part, gate.against)) for gate in self.gates}
        scores = curve([evidence.scores[kind].value for kind in wrong])
        if self.false_accept and not self.shortfall(evidence) and scores is not None:
            curves["score"] = self._for_strangers(scores, evidence.impostors, self.false_accept)
            self.own.set(
                trials=torch.tensor(evidence.impostor_trials), people=torch.tensor(evidence.impostors)
            )
        self.own.set(**{name: values for name, values in curves.items() if values is not None})
        if self.calibrate and "target" in evidence.scores and wrong:
            reported = {kind: s.parts.get(UNDISCOUNTED, s.value) for kind, s in evidence.scores.items()}
            targets, others = reported["target"], torch.cat([reported[kind] for kind in wrong])
            line = fit_linear_calibration(targets[targets.isfinite()].cpu(), others[others.isfinite()].cpu())
            self.own.set(calibration=torch.tensor(line, dtype=torch.float64))

    def _for_strangers(self, thresholds: Tensor, people: int, rate: float) -> Tensor:
        """Thresholds by rate for anyone, from those that held for these few people."""
        if people < TAIL_SPEAKERS and "score" in self.given:
            return self.given["score"].cpu() + _at(thresholds, rate) - _at(self.given["score"], rate)
        # Trials of one speaker are far from independent, so few speakers call for a margin.
        steps = round(20 * math.log10(1 + self.margin / people))
        return thresholds[(torch.arange(len(RATES)) + steps).clamp(max=len(RATES) - 1)]

    def inherit(self) -> None:
        """Treat what was found so far as given, for a system that starts again with other speakers."""
        for name, values in self.own.tensors().items():
            stricter = name in self.given and name != "calibration"
            self.given.set(
                **{name: torch.maximum(values, self.given[name].to(values)) if stricter else values}
            )
        self.own.clear()

    def holds_for(self, other: "Decision") -> bool:
        """Whether the given thresholds mean the same under the other's settings."""
        shaping = ["piece_seconds", "own_weight", "own_floor", "own_ceiling"]
        if not self.checked:  # a checked threshold was measured, and owes nothing to the margin
            shaping.append("margin")
        return all(getattr(self, name) == getattr(other, name) for name in shaping)

    def borrow(self, lender: "Decision") -> None:
        """Take its given thresholds, and its calibration unless that has been switched off."""
        found = lender.given.state_dict()
        if lender.calibrate and not self.calibrate:
            found.pop("calibration", None)
        self.given.load_state_dict(found)

    def travel(self) -> None:
        """Prepare the given thresholds for speakers who may have been recorded in any other way."""
        if "score" in self.given and not self.checked:
            self.given.set(foreign=torch.tensor(True))

    def tighten(self, impostor_scores: Tensor) -> None:
        """Raise the given threshold as far as these trials of the gallery's own speakers call for."""
        self.own.clear()
        ordered = impostor_scores[impostor_scores.isfinite()].sort(descending=True).values
        allowed = max(int(len(ordered) * (self.false_accept or 0)), 1)  # one high score proves nothing
        if self.false_accept and allowed < len(ordered):
            excess = float(ordered[allowed]) - _at(self.given["score"], self.false_accept)
            if excess > 0:
                self.own.set(score=self.given["score"] + excess)

    @property
    def checked(self) -> bool:
        """Whether the threshold has held under several conditions, so that its rate may be stated."""
        return "conditions" in self.given

    @property
    def cautious(self) -> bool:
        """Whether the threshold was found elsewhere, and too few are enrolled to find one here."""
        confirmed = "people" in self.own and bool(self.own["people"] >= TAIL_SPEAKERS)
        return "foreign" in self.given and not confirmed

    def forget(self) -> None:
        self.own.clear()
        self.given.clear()

    def _limit(self, name: str, rate: float) -> float | None:
        return max(
            (_at(found[name], rate) for found in (self.given, self.own) if name in found), default=None
        )

    @property
    def calibrated(self) -> bool:
        return "calibration" in self.own or "calibration" in self.given

    def report(self, score: Value) -> Value:
        """A model's score as users see it: a log-likelihood ratio, if calibrated."""
        if not self.calibrated:
            return score
        scale, offset = (self.own if "calibration" in self.own else self.given)["calibration"].tolist()
        return score * scale + offset

    def threshold(self, tried: int = 1) -> float | None:
        """On the model's scale. The best of `tried` entries has that many chances, so it must clear more."""
        trials = max(
            (int(found["trials"]) for found in (self.given, self.own) if "trials" in found), default=0
        )
        if not self.false_accept or trials < 1 / self.false_accept:
            return None
        limit = self._limit("score", self.false_accept / tried)
        if limit is None or not self.cautious:
            return limit
        return max(limit, _at(self.given["score"], self.false_accept / tried / CAUTION))

    def surcharges(self, own_scores: Tensor) -> Tensor:
        """What is added to the thresholds of entries whose takes score this against each other."""
        alike = own_scores.nan_to_num(self.own_floor).clamp(self.own_floor, self.own_ceiling)
        return self.own_weight * (alike - self.own_floor)

    def typical_impostor(self) -> float | None:
        """The score that one impostor in ten exceeds."""
        return self._limit("score", 0.1)

    def passed_gates(self, scores: Scores) -> dict[str, Tensor]:
        """Which trials pass each gate. NaN marks a part not in use; one with no threshold passes nothing."""
        rates = {gate.part: gate.rate for gate in self.gates}
        limits = {name: self._limit(name, rates[name]) for name in rates.keys() & scores.parts.keys()}
        return {
            name: scores.parts[name].isnan() | (scores.parts[name] > (math.inf if limit is None else limit))
            for name, limit in sorted(limits.items())
        }

    def accepts(self, scores: Scores, tried: int = 1) -> Tensor:
        threshold = self.threshold(tried)
        accepted = scores.valid & (scores.value > (math.inf if threshold is None else threshold))
        for passed in self.passed_gates(scores).values():
            accepted &= passed
        return accepted
