"""What steps and models share: each reads a stream, and may learn from the background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from spkrec.batch import Batch, Recordings, Stream
from spkrec.buffers import Buffers
from spkrec.component import Component
from spkrec.errors import InputError
from spkrec.models.stages import Driver

Fit = Callable[[Recordings, Driver], None]
MORE_THAN_ANY_CORPUS = 1 << 62  # speakers; as a minimum, it keeps something turned off


@dataclass(frozen=True)
class Part:
    """A named piece of a system. Fitting, the cache and model files all go part by part."""

    name: str
    owner: Component  # the front end, step or model that it belongs to
    module: nn.Module  # holds this part's tensors, and no other part's
    settings: dict[str, Any]  # the owner's settings that decide what the part learns
    streams: tuple[str, ...] = ()  # the streams that it reads
    fit: Fit | None = None  # None if it learns nothing from the background

    def row_buffers(self) -> list[tuple[str, Buffers]]:
        """The buffers that enrolment fills: all but those called `background`."""
        return [
            (path, module)
            for path, module in self.module.named_modules()
            if isinstance(module, Buffers) and not path.endswith("background")
        ]

    def learnt(self) -> dict[str, Tensor]:
        """Its tensors without the entries' rows. `module.load_state_dict` takes them back."""
        rows = tuple(f"{path}." for path, _ in self.row_buffers())
        return {
            name: tensor for name, tensor in self.module.state_dict().items() if not name.startswith(rows)
        }


class Learner(Component):
    """The base of steps and models."""

    stream: str = "audio"  # which of the batch's streams it reads

    background_holds_speakers: ClassVar[bool] = False  # it keeps templates of the background's speakers

    def setup(self) -> None:
        self.background = Buffers()

    def read(self, batch: Batch) -> Stream:
        if self.stream not in batch.streams:
            raise InputError(f"{type(self).__name__} reads the stream {self.stream!r}, which nothing makes")
        return batch.streams[self.stream]

    def notes(self) -> list[str]:
        """What a run should tell its user about how the training went."""
        return []

    def hold_scale(self) -> None:
        """Keep scores on their present scale, even if this is fitted again on fewer people.

        Thresholds are found with such a refitted system, and must hold for this one. Whatever turns itself
        off below some number of speakers overrides this.
        """

    def as_part(self, name: str, fit: Fit | None) -> Part:
        return Part(name, self, self, self.training_spec(), (self.stream,), fit)
