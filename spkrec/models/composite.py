"""Models that hold other models."""

from torch import Tensor

from spkrec.batch import Batch, Recordings, Stream
from spkrec.models.base import Model
from spkrec.models.parts import Part
from spkrec.models.stages import Driver, plain_loop


class Composite(Model):
    """Passes every request on to the models that hold its entries."""

    def named_members(self, name: str) -> dict[str, Model]:
        """The models inside, by the names that their parts take where this one is called `name`."""
        raise NotImplementedError

    @property
    def inner(self) -> list[Model]:
        return list(self.named_members("").values())

    def parts(self, name: str = "model") -> list[Part]:
        return [part for label, member in self.named_members(name).items() for part in member.parts(label)]

    def fit_background(self, data: Recordings, driver: Driver = plain_loop) -> None:
        for part in self.parts():
            if part.fit:
                part.fit(data, driver)

    def adapt_environment(self, data: Recordings) -> None:
        for member in self.inner:
            member.adapt_environment(data)

    def enroll(self, data: Recordings, driver: Driver = plain_loop) -> None:
        for member in self.inner:
            member.enroll(data, driver)

    def keep(self, entries: Tensor) -> None:
        super().keep(entries)
        for member in self.inner:
            member.keep(entries)

    @property
    def size(self) -> int:
        return self.inner[0].size

    def read(self, batch: Batch) -> Stream:
        return self.inner[0].read(batch)
