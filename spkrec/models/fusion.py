"""Score fusion."""

from torch import Tensor

from spkrec.batch import Batch, Scores
from spkrec.component import Positive
from spkrec.models.base import Model
from spkrec.models.composite import Composite


class Fusion(Composite):
    """The weighted mean of its members' scores; invalid if any of them is.

    Members of different kinds score on different scales: wrap each in `spkrec.scoring.Normalized`.
    """

    members: list[Model]
    weights: list[Positive] | None = None  # equal by default

    def setup(self) -> None:
        super().setup()
        if not len(self.members):
            self.refuse("members", "it needs at least one model")
        if self.weights and len(self.weights) != len(self.members):
            self.refuse("weights", f"there are {len(self.members)} members")

    def parts(self) -> list[Model]:
        return list(self.members)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        scores = [member(batch, pairs) for member in self.members]
        weights = self.weights or [1.0] * len(self.members)
        values = [weight * score.value for weight, score in zip(weights, scores, strict=True)]
        parts = {name: part for score in scores for name, part in score.parts.items()}
        return Scores.of(sum(values[1:], values[0]) / sum(weights), None, **parts)
