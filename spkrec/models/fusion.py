"""Models that hold other models, and score fusion."""

from torch import Tensor

from spkrec.batch import Batch, Recordings, Scores, Stream
from spkrec.component import Positive
from spkrec.models.base import Model
from spkrec.models.stages import Driver, plain_loop


class Composite(Model):
    """Passes every request on to the models that hold its entries."""

    def parts(self) -> list[Model]:
        raise NotImplementedError

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        for part in self.parts():
            part.fit_background(data, driver)

    def adapt_environment(self, data: Recordings) -> None:
        for part in self.parts():
            part.adapt_environment(data)

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        for part in self.parts():
            part.enroll(data, driver)

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        for part in self.parts():
            part.keep(entries)

    @property
    def size(self) -> int:
        return self.parts()[0].size

    def read(self, batch: Batch) -> Stream:
        return self.parts()[0].read(batch)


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
        scores, weights = (
            [member(batch, pairs) for member in self.members],
            self.weights or [1.0] * len(self.members),
        )
        values = [weight * score.value for weight, score in zip(weights, scores, strict=True)]
        parts = {name: part for score in scores for name, part in score.parts.items()}
        return Scores.of(sum(values[1:], values[0]) / sum(weights), None, **parts)
