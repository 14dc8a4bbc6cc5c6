"""From scores to decisions: thresholds for a stated false-accept rate, gates, and calibration."""

import math
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from spkrec.batch import Scores
from spkrec.buffers import Buffers
from spkrec.component import Component, Fraction, NonNegative, Positive
from spkrec.metrics import fit_linear_calibration
from spkrec.models.base import Gate

# Thresholds are stored as a curve: one for each of these false-accept rates, from 1 down to 1e-9.
RATES_PER_DECADE = 20
RATES = 10 ** (-torch.arange(9 * RATES_PER_DECADE + 1, dtype=torch.float64) / RATES_PER_DECADE)
MIN_IMPOSTORS = 5  # people needed to find a threshold
# People needed to trust the tail of impostors' scores. With fewer, one pair of alike voices decides it.
TAIL_SPEAKERS = 10
CAUTION = 100  # divides the rate aimed at, where the threshold was found on people recorded elsewhere
UNDISCOUNTED = "undiscounted"  # the part of an `Evidence` score that has it before `surcharges` come off

Value = TypeVar("Value", Tensor, float)


@dataclass(frozen=True)
class Evidence:
    """Held-out trials: none of their recordings trained the model that scored them."""

    scores: dict[str, Scores]  # by kind of trial
    impostors: int  # how many people posed as impostors

    @property
    def impostor_trials(self) -> int:
        return sum(int(s.valid.sum()) for kind, s in self.scores.items() if kind.startswith("impostor"))


def thresholds_by_rate(scores: Tensor) -> Tensor:
    """For each of RATES, a threshold that this share of scores like these (N,) exceeds.

    The upper tail is also fitted by an exponential, which extends it to rates too low to observe, and the
    higher of the two thresholds counts. An exponential overstates a Gaussian tail, which is safe.
    """
    ordered = scores.double().sort(descending=True).values.cpu()
    observed = ordered[(RATES * len(ordered) - 1).clamp(min=0).long()]
    tail = max(len(ordered) // 20, math.isqrt(len(ordered)))  # how many of the highest scores are fitted
    foot = ordered[min(tail, len(ordered) - 1)]
    fitted = foot + (ordered[:tail] - foot).mean() * (tail / len(ordered) / RATES).log()
    return torch.maximum(observed, fitted.where(tail / len(ordered) > RATES, -torch.inf))


def _at(thresholds: Tensor, rate: float) -> float:
    """Read a curve over RATES at `rate`, or at the next lower rate that it has."""
    index = math.ceil(-RATES_PER_DECADE * math.log10(rate) - 1e-9)
    return float(thresholds[min(index, len(RATES) - 1)])


class Decision(Component):
    """Accepts a trial whose score is above the threshold and whose parts pass their gates."""

    false_accept: Fraction | None = 0.01  # None sets no threshold, which saves the time of finding one
    margin: NonNegative = 30.0  # the rate aimed at is false_accept / (1 + margin / impostor speakers)
    calibrate: bool = False  # turns scores into log-likelihood ratios
    piece_seconds: Positive = 4.0  # of speech; longer takes are judged in pieces of this length
    # Takes that are very alike share a microphone or a room, and a stranger there scores high too. So an
    # entry's threshold rises by own_weight × (its own score - own_floor), if that is positive. Its own score
    # is what its takes score against each other.
    own_weight: NonNegative = 0.0
    own_floor: float = 0.0
    own_ceiling: float | None = None  # caps the own score, so that near-identical takes lock nobody out

    def setup(self) -> None:
        # `given` came with the background, and `own` was found on this gallery. The stricter counts.
        # Either may hold:
        #   score, and each gate's part   a curve of thresholds over RATES
        #   trials, people                how many impostor trials and speakers the score's curve rests on
        #   calibration                   a scale and an offset
        # Only `given` may hold:
        #   conditions                    on how many corpora a shipped threshold was checked
        #   foreign                       present if the threshold was found elsewhere: see `cautious`
        self.given, self.own = Buffers(), Buffers()
        self.gates: list[Gate] = []  # the model's; the `System` that holds both sets them

    def shortfall(self, evidence: Evidence) -> str | None:
        """Why this evidence cannot support the false-accept rate, if it cannot."""
        if evidence.impostors < MIN_IMPOSTORS:
            return (
                f"finding one takes {MIN_IMPOSTORS} speakers, not {evidence.impostors}; "
                "enrol more, add background rows to the manifest, or start --from a run"
            )
        needed = math.ceil(1 / self.false_accept) if self.false_accept else 1
        if evidence.impostor_trials < needed:
            return (
                f"a false-accept rate of {self.false_accept} needs {needed} impostor trials, and the data "
                f"give {evidence.impostor_trials}; enrol more takes or speakers, or allow a higher rate"
            )
        return None

    def can_use(self, evidence: Evidence) -> bool:
        """Whether the evidence is enough for a threshold and, if one is wanted, for calibration."""
        return not self.shortfall(evidence) and (not self.calibrate or "target" in evidence.scores)

    def fit(self, evidence: Evidence) -> None:
        """Replace `own` by the thresholds and calibration that the evidence supports."""

        def curve(values: list[Tensor]) -> Tensor | None:
            """Thresholds by rate: the strictest over the kinds of trial, so that the rate holds for each."""
            curves = [thresholds_by_rate(v[v.isfinite()]) for v in values if v.isfinite().sum() >= 2]
            return torch.stack(curves).amax(0) if curves else None

        def part(name: str, prefixes: tuple[str, ...]) -> list[Tensor]:
            """One part of the valid scores, for each kind of trial that starts with one of the prefixes."""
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
        """Adjust a curve that was found on so many `people`, so that it should hold for anyone."""
        if people < TAIL_SPEAKERS and "score" in self.given:
            # Too few to show the tail: keep the given curve's shape, shifted to agree with theirs at `rate`.
            return self.given["score"].cpu() + _at(thresholds, rate) - _at(self.given["score"], rate)
        # Trials of one speaker are far from independent, so few speakers call for a margin.
        steps = round(RATES_PER_DECADE * math.log10(1 + self.margin / people))
        return thresholds[(torch.arange(len(RATES)) + steps).clamp(max=len(RATES) - 1)]

    def inherit(self) -> None:
        """Merge `own` into `given`, keeping the stricter thresholds, so that no later fit loosens them."""
        for name, values in self.own.tensors().items():
            if name in self.given and name != "calibration":
                values = torch.maximum(values, self.given[name].to(values))
            self.given.set(**{name: values})
        self.own.clear()

    def holds_for(self, other: "Decision") -> bool:
        """Whether the given thresholds mean the same under the other's settings."""
        shaping = ["piece_seconds", "own_weight", "own_floor", "own_ceiling"]
        if not self.checked:  # a checked threshold was measured, and owes nothing to the margin
            shaping.append("margin")
        return all(getattr(self, name) == getattr(other, name) for name in shaping)

    def borrow(self, lender: "Decision") -> None:
        """Copy the lender's `given`, less its calibration if the lender calibrates and this does not."""
        found = lender.given.state_dict()
        if lender.calibrate and not self.calibrate:
            found.pop("calibration", None)
        self.given.load_state_dict(found)

    def travel(self) -> None:
        """Mark unchecked given thresholds as found elsewhere: new speakers may be recorded differently."""
        if "score" in self.given and not self.checked:
            self.given.set(foreign=torch.tensor(True))

    def tighten(self, impostor_scores: Tensor) -> None:
        """Raise the given curve, as `own`, if too many of the gallery's impostor scores (N,) exceed it."""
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
        """Drop all thresholds and calibration."""
        self.own.clear()
        self.given.clear()

    def _limit(self, name: str, rate: float) -> float | None:
        """The stricter of the given and own thresholds for "score" or a gate's part, if either has one."""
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
        """The threshold on the model's uncalibrated scores. None if too few trials support the rate.

        When a test is tried against several entries, each is a chance of a false accept, so the rate is
        divided by `tried`.
        """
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
        """What to add to each entry's threshold, from its own score (entries,), which is NaN if unknown."""
        alike = own_scores.nan_to_num(self.own_floor).clamp(self.own_floor, self.own_ceiling)
        return self.own_weight * (alike - self.own_floor)

    def typical_impostor(self) -> float | None:
        """The score that one impostor in ten exceeds."""
        return self._limit("score", 0.1)

    def passed_gates(self, scores: Scores) -> dict[str, Tensor]:
        """Which trials pass each gate, by the name of its part.

        A part that is NaN is not in use, and passes. Otherwise a gate with no threshold passes nothing.
        """
        rates = {gate.part: gate.rate for gate in self.gates}
        limits = {name: self._limit(name, rates[name]) for name in rates.keys() & scores.parts.keys()}
        return {
            name: scores.parts[name].isnan() | (scores.parts[name] > (math.inf if limit is None else limit))
            for name, limit in sorted(limits.items())
        }

    def accepts(self, scores: Scores, tried: int = 1) -> Tensor:
        """Which trials are valid, above `threshold(tried)`, and through every gate."""
        threshold = self.threshold(tried)
        accepted = scores.valid & (scores.value > (math.inf if threshold is None else threshold))
        for passed in self.passed_gates(scores).values():
            accepted &= passed
        return accepted
