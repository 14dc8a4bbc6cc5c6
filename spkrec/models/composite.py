"""Models that hold other models."""

from dataclasses import replace
from typing import ClassVar

from torch import Tensor

from spkrec.batch import Batch, Mapped, Recordings, Scores, Stream
from spkrec.functional.padding import zero_padding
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


class Transformed(Composite):
    """A model that sees its stream through a transform, which is learnt on the background."""

    model: Model

    changes_features: ClassVar[bool] = True

    def fit_transform(self, data: Recordings, driver: Driver) -> None:
        raise NotImplementedError

    def transform(self, stream: Stream) -> Tensor:
        """The new values (B, T, D)."""
        raise NotImplementedError

    def parts(self) -> list[Model]:
        return [self.model]

    def transformed(self, batch: Batch) -> Batch:
        stream = self.read(batch)
        changed = stream._replace(values=zero_padding(self.transform(stream), stream.lengths))
        return replace(batch, streams={**batch.streams, self.stream: changed})

    def setup(self) -> None:
        super().setup()
        if self.stream not in ("audio", self.model.stream):
            self.refuse("stream", "set it on the model inside")
        self.stream = self.model.stream

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        self.fit_transform(data, driver)
        super().fit_background(self.transform_all(data), driver)

    def adapt_environment(self, data: Recordings) -> None:
        super().adapt_environment(self.transform_all(data))

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        super().enroll(self.transform_all(data), driver)

    def score_pairs(self, batch: Batch, pairs: Tensor) -> Scores:
        return self.model(self.transformed(batch), pairs)

    def transform_all(self, data: Recordings) -> Recordings:
        return Mapped(data, self.transformed).kept_if_small()
