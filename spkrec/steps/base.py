"""The interface of every step."""

from dataclasses import replace

from torch import Tensor

from spkrec.batch import Batch, Columns, Recordings, Stream
from spkrec.kernels import full_precision, uncompiled
from spkrec.models.parts import Learner, Part
from spkrec.models.stages import Driver, plain_loop


class Step(Learner):
    """Maps a stream to a stream; a vector is a stream of one frame.

    A new step implements `transform`, and `fit` if it learns. It keeps what it learns in `background` or in
    modules of its own. Caching, saving and `background=` then need no more code.
    """

    output: str | None = None  # the stream that it writes; by default it replaces the one that it reads

    @property
    def written(self) -> str:
        """The name of the stream that it writes."""
        return self.output or self.stream

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        """Learn from the background."""

    def transform(self, stream: Stream) -> Stream:
        """The new stream. A recording's result must not depend on its batch mates."""
        raise NotImplementedError

    def pool(self, data: Recordings) -> Tensor:
        """One vector (labels, E) from all of each label's takes. If overridden, entries enrol with it."""
        raise NotImplementedError

    def columns(self, given: Columns) -> Columns:
        """Describe the output's columns, given the input's. A step that keeps the layout returns `given`."""
        return Columns()

    def part(self, name: str) -> Part:
        return self.as_part(name, self.fit if self.overrides(Step.fit) else None)

    @uncompiled
    def forward(self, batch: Batch) -> Batch:
        """The batch with this step's output among its streams."""
        with full_precision(batch.labels.device):
            stream = self.transform(self.read(batch))
        columns = {**batch.columns, self.written: self.columns(batch.columns.get(self.stream, Columns()))}
        return replace(batch, streams={**batch.streams, self.written: stream}, columns=columns)
