"""A network that is trained on the background to make an embedding of each recording."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import torch
from torch import Tensor, nn

from spkrec.batch import Recordings, Stream
from spkrec.component import AfterTraining, Count, NonNegative, Positive
from spkrec.errors import InputError
from spkrec.functional.masking import Masks
from spkrec.models.base import frame_period
from spkrec.models.crops import Crops
from spkrec.models.stages import Driver, plain_loop
from spkrec.networks import embed
from spkrec.steps.base import Step
from spkrec.steps.classification import Classification, hold_out

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
WholeNumber = Annotated[int, msgspec.Meta(ge=0)]


class Network(Step):
    """Embeddings from any module that maps frames (B, T, D) and lengths (B,) to (B, E).

    `network` and `loss` are classes, or partials of them. The network is given `inputs=D` if it takes that,
    and the loss `size=E` and `classes`. A LightningModule brings its own `training_step`, and needs no loss.
    """

    network: Callable[..., nn.Module]
    loss: Callable[..., nn.Module] | None = None
    epochs: Count = 10  # each has as many crops as cover the background once
    batch_size: Annotated[int, msgspec.Meta(ge=2)] = 64  # on each rank
    crop_seconds: Positive = 2.0
    learning_rate: Positive = 0.001  # at the peak of the schedule
    weight_decay: NonNegative = 0.05
    time_mask: Share = 0.0  # the largest share of a crop's frames that is hidden
    band_mask: Share = 0.0  # the largest share of its columns that is hidden
    colour: NonNegative = 0.0  # the strength of a random filter on each crop of log bands
    validation_speakers: WholeNumber = 50  # held out of training, but never more than a tenth
    workers: AfterTraining[WholeNumber] = 0  # processes that read crops, on each rank

    def __post_init__(self) -> None:
        if self.network is None:
            self.refuse("network", "add network=ecapa, or +network._target_= for your own")
        super().__post_init__()

    def setup(self) -> None:
        super().setup()
        for make in self.network, self.loss:  # refuse unknown keywords now, long before training
            if isinstance(make, functools.partial):
                try:
                    inspect.signature(make.func).bind_partial(**make.keywords)
                except TypeError as error:
                    raise InputError(f"{make.func.__name__} {error}") from None
        if self.loss is None and not hasattr(getattr(self.network, "func", self.network), "training_step"):
            self.refuse("loss", "only a LightningModule trains without one; add loss=margin")

    def _make(self, inputs: int) -> None:
        """Build the network for frames of `inputs` values. That size is known only on fitting or loading."""
        given = getattr(self.network, "keywords", {})  # a partial's
        wants_inputs = "inputs" in inspect.signature(self.network).parameters and "inputs" not in given
        network = self.network(inputs=inputs) if wants_inputs else self.network()
        self.embedder = network.to(self.background.like).eval()

    def fit(self, data: Recordings, driver: Driver = plain_loop) -> None:
        first = self.read(data[0])
        self.background.set(inputs=torch.tensor(first.values.shape[2]))
        self._make(first.values.shape[2])
        crops = Crops(
            data,
            self.stream,
            frames=max(round(self.crop_seconds / frame_period(first)), 1),
            batch_size=self.batch_size,
            epochs=self.epochs,
            seed=int(torch.randint(1 << 31, ())),
            workers=self.workers,
            covering=True,
            masks=Masks(self.time_mask, self.band_mask, self.colour),
        )
        if hasattr(self.embedder, "training_step"):
            driver(self.embedder, crops)
        else:
            driver(self._classification(data, crops), data)
        if not all(weights.isfinite().all() for weights in self.embedder.parameters()):
            raise InputError("the network's training diverged; lower its learning rate")

    def _classification(self, data: Recordings, crops: Crops) -> Classification:
        assert self.loss is not None
        validation = hold_out(crops, self.validation_speakers)
        people = crops.speakers.unique().to(self.background.like.device)
        if len(people) < 2:
            raise InputError("a network needs a background of at least 2 speakers")
        with torch.no_grad():  # one recording shows the size of the embeddings
            size = self.transform(self.read(data[0]).select(torch.arange(1))).values.shape[2]
        criterion = self.loss(size=size, classes=len(people)).to(self.background.like)
        return Classification(
            self.embedder, criterion, people, crops, validation, self.learning_rate, self.weight_decay
        )

    def transform(self, stream: Stream) -> Stream:
        if "inputs" not in self.background:
            raise InputError("the network is not trained yet: fit the background first")
        return stream.as_vectors(embed(self.embedder, stream.values.to(self.background.like), stream.lengths))

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *args: Any) -> None:  # type: ignore[override]
        """Build the network, so that torch has modules to load the weights into next."""
        if f"{prefix}background.inputs" in state_dict:
            self._make(int(state_dict[f"{prefix}background.inputs"]))
