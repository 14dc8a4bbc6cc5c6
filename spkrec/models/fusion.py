"""Score fusion."""

from typing import Any

from torch import Tensor

from spkrec.batch import Batch, Scores
from spkrec.component import Positive
from spkrec.models.base import Model
from spkrec.models.composite import Composite


class Fusion(Composite):
    """The weighted mean of its members' scores; invalid if any of them is.

    Members of different kinds score on different scales: wrap each in `spkrec.scoring.Normalized`.
    """

    members: dict[str, Model] | list[Model]
    weights: dict[str, Positive] | list[Positive] | None = None  # equal by default

    def setup(self) -> None:
        super().setup()
        if not len(self.members):
            self.refuse("members", "it needs at least one model")
        names = [name.removeprefix(".") for name in self.named_members("")]
        given = self.weights or [1.0] * len(names)
        if len(given) != len(names) or (isinstance(given, dict) and given.keys() != set(names)):
            self.refuse("weights", f"the members are {', '.join(names)}")
        weights = [given[name] for name in names] if isinstance(given, dict) else given
        self.shares = [weight / sum(weights) for weight in weights]

    def named_members(self, name: str) -> dict[str, Model]:
        members: Any = self.members  # by now a ModuleDict, or a ModuleList, which names them 0, 1, ...
        return {f"{name}.{label}": member for label, member in members.named_children()}

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        scores = [member(batch, pairs) for member in self.inner]
        values = [share * score.value for share, score in zip(self.shares, scores, strict=True)]
        parts = {name: part for score in scores for name, part in score.parts.items()}
        return Scores.of(sum(values[1:], values[0]), None, **parts)
